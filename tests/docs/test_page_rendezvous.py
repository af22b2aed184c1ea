"""The page's VM is a temporary folder. `Systemd` does what its `systemctl` commands ask for."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from string import Template

import pytest
from doc_programs import PATIENCE, Process
from doc_samples import ROOT

import tickwire as tw

PAGE = "docs/how-to/rendezvous.md"
UNIT = "tickwire-rendezvous"

# Keeps Caddy on loopback, and from asking a real authority or touching this machine's trust store.
CADDYFILE = """{
    admin off
    auto_https disable_redirects
    default_bind 127.0.0.1
    local_certs
    skip_install_trust
    storage file_system caddy
}
import etc/caddy/Caddyfile
"""


class Systemd:
    def __init__(self, page):
        self.page, self.units = page, {}

    def run(self, key):
        program, verb, *names = shlex.split(self.page.text(key))
        assert program == "systemctl" and verb in ("enable", "restart")
        installed = self.page.env | {"PYTHONPATH": ""}
        for name in (each for each in names if each != "--now"):
            if (old := self.units.get(name)) is not None:
                old.child.terminate()
                old.finish()
            command = {"caddy": lambda: ["caddy", "run"], UNIT: self._command}[name]()
            self.units[name] = Process(command, self.page.folder, installed)
            self.page.callback(self.units[name].close)

    def invite(self):
        assert self.page.text("journalctl") == f"journalctl -u {UNIT}"
        return self.units[UNIT].expect(r"tickwire://\S+")[0]

    def _command(self):
        root = self.page.folder
        unit = (root / f"etc/systemd/system/{UNIT}.service").read_text()
        settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
        options = (root / settings["EnvironmentFile"].lstrip("-/")).read_text()
        variables = dict(re.findall(r"^(\w+)=(.*)", options, re.MULTILINE))
        variables["LISTEN"] = f"127.0.0.1:{self.page.port(7700)}"
        variables["STATE_DIRECTORY"] = root / "var/lib" / settings["StateDirectory"]
        return f"{root}{Template(settings['ExecStart']).substitute(variables)}".split()


@pytest.mark.runs(PAGE, "tickwire rendezvous --listen", "check.py")
def test_a_rendezvous_on_this_machine_gives_codes(page):
    page.fill("INVITE", page.sh("tickwire rendezvous --listen").line())
    assert re.fullmatch(r"Joined \w{4}-\w{4} by udp.\n", page.run("check.py"))


@pytest.mark.system
@pytest.mark.runs(
    *(PAGE, "/opt/", "/etc/", "/var/", "systemctl", "journalctl", "tickwire ping", "check.py")
)
def test_from_an_empty_machine_to_a_code_behind_tls_and_an_upgrade(page, needs):
    needs(sys.platform == "linux" and shutil.which("caddy"), "Linux and caddy")
    needs(shutil.which("git") and (ROOT / ".git").exists(), "a git clone")
    root, systemd = page.folder, Systemd(page)
    for folder in ("etc/default", "etc/systemd/system", "etc/caddy"):
        (root / folder).mkdir(parents=True)
    (root / "Caddyfile").write_text(CADDYFILE)
    for command in ("init -q", f"fetch -q --depth 1 {ROOT} HEAD", "reset -q FETCH_HEAD"):
        (root / "origin").mkdir(exist_ok=True)
        subprocess.run(["git", *command.split()], cwd=root / "origin", check=True)
    for top in ("/opt/", "/etc/", "/var/"):
        page.fill(top, f"{root}{top}")
    page.fill("URL", root / "origin")
    page.fill("play.example.com {", f"localhost:{page.port(443)} {{")
    page.fill("wss://play.example.com/", f"wss://localhost:{page.port(443)}/")
    page.env["PIP_COMPILE"] = "0"  # quicker
    page.env |= {"TICKWIRE_COMPILE": "0", "XDG_CONFIG_HOME": "config", "XDG_DATA_HOME": "data"}

    def sh(*keys):
        return [page.sh(key).finish() for key in keys][-1]

    def ping(invite):
        page.fill("INVITE", invite)
        return " ".join(sh("tickwire ping").split())

    sh("git clone", "-m venv", "pip install /opt", ":7700' >", "deploy/")
    systemd.run("systemctl enable")
    invite = systemd.invite()
    assert "A rendezvous answered" in ping(invite)
    assert "by udp" in page.run("check.py")
    sh("rendezvous-backup.key")
    assert invite.endswith(tw.Identity.load(root / "rendezvous-backup.key").fingerprint)

    with tw.listen("127.0.0.1:0", rendezvous=invite) as server:
        sh(" pull", "--upgrade")
        systemd.run("systemctl restart tickwire")
        assert systemd.invite() == invite
        wait_for(lambda: joins(server.code, invite))

    sh("Caddyfile", "--web-url")
    systemd.run("systemctl restart caddy")
    wait_for(lambda: "certificate obtained successfully" in systemd.units["caddy"].errors)
    page.env["SSL_CERT_FILE"] = "caddy/pki/authorities/local/root.crt"
    web_invite = systemd.invite()
    assert "?web=wss://localhost" in web_invite
    assert "websocket 100" in ping(web_invite)


def joins(code, rendezvous):
    try:
        tw.connect(code, rendezvous=rendezvous).close()
    except tw.ConnectError:
        return False
    return True


def wait_for(done):
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.5)
