"""Real redis-server and `tickwire rendezvous` processes on loopback, and players for them."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import time

import redis
from prometheus_client.parser import text_string_to_metric_families

import tickwire as tw
from support import Loopback

REDIS_SERVER = os.environ.get("TICKWIRE_TEST_REDIS_SERVER", "redis-server")
PASSWORD = "sesame/4@5"
QUOTED_PASSWORD = "sesame%2F4%405"


def wait_for(done, timeout=10):
    end = time.monotonic() + timeout
    while not (result := done()):
        assert time.monotonic() < end, f"not done after {timeout} s"
        time.sleep(0.02)
    return result


class RedisServer:
    """It has a password and saves nothing, so it comes back empty."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://:{QUOTED_PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)
        self._folder = folder
        self.start()

    def start(self, *options):
        command = [REDIS_SERVER, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += ["--requirepass", PASSWORD, "--logfile", "redis.log", *options]
        self._process = subprocess.Popen(command, cwd=self._folder)
        wait_for(self._is_listening)

    def _is_listening(self):
        assert self._process.poll() is None, (self._folder / "redis.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.client.connection_pool.disconnect()
        self._process.kill()
        self._process.wait()

    def enforce_hash_slots(self):
        """Come back as a cluster of one node, which is what some managed services look like."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            bus_port = probe.getsockname()[1]
        self.stop()
        self.start("--cluster-enabled", "yes", "--cluster-port", str(bus_port))
        self.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_for(lambda: "cluster_state:ok" in str(self.client.execute_command("CLUSTER", "INFO")))

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)


class Node:
    def __init__(self, log, *arguments, env=None):
        self._log = log
        command = [sys.executable, "-m", "tickwire", "rendezvous", *map(str, arguments)]
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=env
            )

    def wait_until_listening(self):
        self.invite = self.process.stdout.readline().strip()
        assert self.invite.startswith("tickwire://127.0.0.1:"), self.said
        return self

    @property
    def said(self):
        return self._log.read_text()

    def page(self):
        port = re.search(r"http://127.0.0.1:(\d+)/metrics", self.said)[1]
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=5)
        try:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        finally:
            connection.close()

    def scrape(self):
        """`{"short name" or "short name/label value": value}`"""
        return {
            "/".join([sample.name.removeprefix("tickwire_rendezvous_"), *sample.labels.values()]): (
                sample.value
            )
            for family in text_string_to_metric_families(self.page())
            for sample in family.samples
        }

    def __getitem__(self, name):
        return self.scrape()[name]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(10) == 0, self.said

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Cluster(Loopback):
    """A game loop around the members of sessions, and the nodes that they meet at."""

    def __init__(self, folder):
        super().__init__(frame=0.01)
        self.identity = folder / "rendezvous.key"
        self._folder = folder
        self._started = 0

    def launch(self, *arguments, env=None):
        self._started += 1
        node = Node(self._folder / f"node-{self._started}.log", *arguments, env=env)
        self._cleanup.callback(lambda: _check_discreet(node.said))
        self._cleanup.callback(node.kill)
        return node

    def start_nodes(self, count, *options):
        """They know of each other when it returns."""
        usual = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--identity", self.identity]
        nodes = [self.launch(*usual, *options) for _ in range(count)]
        for node in nodes:
            node.wait_until_listening()
        wait_for(lambda: all(node["nodes"] >= count for node in nodes))
        return nodes

    def found(self, node, **options):
        return self.add(tw.host_session(rendezvous=node.invite, **options))

    def enter(self, code, node, **options):
        return self.add(tw.join_session(code, rendezvous=node.invite, **options))

    def gather(self, size, node, **options):
        members = [self.found(node, **options)]
        members += [self.enter(members[0].code, node, **options) for _ in range(size - 1)]
        self.check_mesh_talks(members)
        return members

    def check_mesh_talks(self, members):
        self.until(lambda: all(len(member.peers) == len(members) - 1 for member in members))
        word = f"still here at {self.time()}"
        for member in members:
            member.send_reliable(word)
        self.until(lambda: all(self.messages(m).count(word) == len(members) - 1 for m in members))


def _check_discreet(said):
    assert "sesame" not in said
    assert "Traceback" not in said, said
