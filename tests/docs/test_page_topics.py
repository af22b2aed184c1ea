"""The samples under docs/topics."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

import tickwire as tw
from tickwire.testing import Network


def defined_by(page, key):
    names = {}
    exec(page.text(key), names)
    return SimpleNamespace(**names)


@pytest.mark.runs("docs/topics/modes.md")
def test_every_monsters_newest_health_arrives_on_a_bad_link(page):
    send_health = defined_by(page, "def send_health").send_health
    net = Network(seed=1, link=tw.Link(latency=0.03, loss=0.2, reorder=0.2))
    with (
        tw.listen(":7777", network=net.host()) as server,
        tw.connect(server.invite(), network=net.host()) as client,
    ):
        net.run_until(lambda: server.peers, step=server.poll)
        for health in range(100, 0, -10):
            send_health(server, [SimpleNamespace(id=id, health=health) for id in range(50)])
            net.advance(0.02)
        net.advance(5)
        seen = dict(event.message for event in client.poll() if isinstance(event, tw.Received))
    assert seen == dict.fromkeys(range(50), 10)


@pytest.mark.runs("docs/topics/retries.md")
def test_the_policy_gives_up_when_the_table_says(page):
    config, net = defined_by(page, "CONFIG =").CONFIG, Network()
    with (
        tw.listen(":7777", network=net.host()) as server,
        tw.connect(server.invite(), config=config, network=net.host()) as client,
    ):
        net.advance(1)
        net.link = tw.Link(loss=1)
        sent_at = net.time()
        client.send_reliable("anyone there?")
        while client.connected:
            events = client.poll(timeout=0.01)
        assert events[-1].reason is tw.Reason.MAX_RETRIES
        assert round(net.time() - sent_at, 1) == 4.9


@pytest.mark.runs("docs/topics/ctrl-c.md")
def test_ctrl_c_says_goodbye_and_prints_no_traceback(page):
    server = page.start("server.py")
    with tw.connect(server.line()) as client:
        server.expect("Connected")
        server.interrupt()
        while client.connected:
            events = client.poll(timeout=1)
    assert events[-1].reason is tw.Reason.CLOSED_BY_PEER
    assert server.finish() == "The server has stopped.\n"


@pytest.mark.system
@pytest.mark.runs("docs/topics/scaling.md")
def test_a_code_from_one_node_works_at_the_other(page, needs):
    needs(shutil.which("redis-server"), "redis-server")
    port = page.port(6379)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    redis = page.enter_context(
        subprocess.Popen(command, cwd=page.folder, stdout=subprocess.PIPE, text=True)
    )
    page.callback(redis.kill)
    assert any("Ready to accept" in line for line in redis.stdout)
    page.fill("redis.internal:6379", f"127.0.0.1:{port}")

    page.sh("keygen").finish()
    one = page.sh("a.example.com").expect(r"tickwire://\S+")[0]
    page.fill(":7700", ":7701")  # the page's two machines are one here
    other = page.sh("b.example.com").expect(r"tickwire://\S+")[0]
    assert one != other
    with (
        tw.listen("127.0.0.1:0", rendezvous=one) as server,
        tw.connect(server.code, rendezvous=other) as client,
    ):
        assert client.connected
