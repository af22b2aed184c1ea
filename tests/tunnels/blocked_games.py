"""Games on a network that blocks UDP. Run one by name, in a namespace that has only loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tunnel_support import Chatter

import tickwire as tw
from support import Loopback, numbered

DEPLOYMENT = Path(__file__).parents[2] / "deploy" / "caddy"
DOMAIN, PUBLIC_IP = "play.example.test", "192.0.2.7"
PROXY_IP = "127.0.0.9"

# Keeps Caddy from asking a real authority, and from touching this machine's trust store.
CADDYFILE = f"""{{
    admin off
    local_certs
    skip_install_trust
    storage file_system caddy
}}
import {DEPLOYMENT / "Caddyfile"}
"""
TINYPROXY = f"Listen 127.0.0.1\nPort 3128\nBind {PROXY_IP}\nBasicAuth player open-sesame\n"


def block_udp(match="meta l4proto udp"):
    rules = (
        f"table inet block {{ chain in {{ type filter hook input priority 0; {match} drop; }}; }}"
    )
    subprocess.run(["nft", rules], check=True)


def allow_udp():
    subprocess.run(["nft", "delete table inet block"], check=True)


def start(cleanup, *command, **options):
    process = cleanup.enter_context(subprocess.Popen(command, text=True, **options))
    cleanup.callback(process.kill)
    return process


def is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def firewall(loop, cleanup):
    server = loop.listen(web=True)
    block_udp()
    pair = loop.join(server)
    assert pair.peer.via == "websocket"
    chatter = Chatter(loop, pair)
    allow_udp()
    chatter.until_via("udp", 10)
    block_udp(f"udp dport {server.address[1]}")  # one way only: the client still hears the server
    chatter.until_via("websocket", 10)
    allow_udp()
    chatter.until_via("udp", 15)
    chatter.check_all_arrived()


def code(loop, cleanup):
    command = [sys.executable, "-m", "tickwire", "rendezvous", "--listen", "127.0.0.1:0", "--web"]
    node = start(cleanup, *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    invite = node.stdout.readline().strip()
    assert "?web#" in invite
    assert invite.replace("?web", "") in [node.stderr.readline().strip() for _ in range(3)]
    block_udp()
    server = loop.listen(rendezvous=invite)
    pair = loop.join(server, server.code, rendezvous=invite)
    assert [pair.peer.via, pair.peer.route] == ["websocket", "relay"]
    chatter = Chatter(loop, pair)
    loop.run(0.5, chatter)
    chatter.check_all_arrived()


def start_proxy(loop, cleanup):
    Path("tinyproxy.conf").write_text(TINYPROXY)
    process = start(cleanup, "tinyproxy", "-d", "-c", "tinyproxy.conf", stdout=subprocess.DEVNULL)
    loop.until(lambda: is_listening(3128))
    os.environ["HTTPS_PROXY"] = "http://player:open-sesame@127.0.0.1:3128"
    return process


def proxy(loop, cleanup):
    block_udp()
    server = loop.listen(web=True)
    process = start_proxy(loop, cleanup)
    pair = loop.join(server)
    assert pair.peer.address[0] == PROXY_IP
    chatter, address = Chatter(loop, pair), pair.peer.address
    loop.run(0.3, chatter)
    process.kill()
    process.wait()
    loop.run(0.3, chatter)
    start_proxy(loop, cleanup)
    loop.until(lambda: chatter() or pair.peer.address != address)
    chatter.check_all_arrived()
    os.environ["HTTPS_PROXY"] = "127.0.0.1:3128"
    assert "proxy settings" in loop.refusal(server, via="websocket").detail


def caddy(loop, cleanup):
    Path("hosts").write_text(f"127.0.0.1 localhost\n{PUBLIC_IP} {DOMAIN}\n")
    Path("Caddyfile").write_text(CADDYFILE)
    # `ip netns exec` has given this process mounts of its own.
    subprocess.run(["mount", "--bind", "hosts", "/etc/hosts"], check=True)
    subprocess.run(["ip", "address", "add", PUBLIC_IP, "dev", "lo"], check=True)
    os.environ.update(GAME_DOMAIN=DOMAIN, XDG_CONFIG_HOME="config", XDG_DATA_HOME="data")
    block_udp()
    server = start(cleanup, sys.executable, DEPLOYMENT / "server.py", stdout=subprocess.PIPE)
    process = start(cleanup, "caddy", "run", stderr=subprocess.DEVNULL)
    invite = server.stdout.readline().strip()
    assert f"?web=wss://{DOMAIN}/game#" in invite
    assert "A secure connection could not be made" in loop.refusal(invite, via="websocket").detail

    os.environ["SSL_CERT_FILE"] = "caddy/pki/authorities/local/root.crt"
    client, sent = loop.connect(invite), []
    assert server.stdout.readline().strip() == f"{PUBLIC_IP} has joined by websocket"

    def talk():
        sent.append(numbered(len(sent), 3000))
        client.send_reliable(sent[-1])

    loop.run(0.5, talk)
    process.kill()
    process.wait()
    loop.run(0.5, talk)
    start(cleanup, "caddy", "run", stderr=subprocess.DEVNULL)
    loop.run(0.5, talk)
    assert loop.receive(client, len(sent)) == sent
    assert not loop.events(client, tw.Disconnected)

    start_proxy(loop, cleanup)
    loop.connect(invite)
    assert server.stdout.readline().strip() == f"{PROXY_IP} has joined by websocket"


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        del os.environ[name]
    with ExitStack() as cleanup, Loopback(frame=0.01) as loop:
        globals()[sys.argv[1]](loop, cleanup)
    print("played")
