"""Linux network namespaces that touch no other network, and processes in them."""

import os
import shutil
import subprocess
import sys


def require(needs, tools, trial, feature):
    """Skip unless the shell command `trial` works in a new namespace."""
    needs(sys.platform == "linux" and os.geteuid() == 0, "root on Linux, for network namespaces")
    needs(all(map(shutil.which, tools)), f"the commands {' and '.join(tools)}")
    tried = subprocess.run(["unshare", "--net", "sh", "-ec", trial], capture_output=True)
    needs(tried.returncode == 0, f"a kernel that allows network namespaces with {feature}")


class Namespaces:
    """The ExitStack `cleanup` ends the processes and deletes the namespaces."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._made = 0

    def namespace(self):
        self._made += 1
        name = f"tickwire-{os.getpid()}-{self._made}"
        subprocess.run(["ip", "netns", "add", name], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        self.run(name, "ip link set lo up; echo 1 > /proc/sys/net/ipv4/ip_forward")
        return name

    def run(self, namespace, script, text=None):
        command = ["ip", "netns", "exec", namespace, "sh", "-ec", script]
        subprocess.run(command, input=text, text=True, check=True)

    def spawn(self, namespace, *arguments):
        command = ["ip", "netns", "exec", namespace, sys.executable, *map(str, arguments)]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process
