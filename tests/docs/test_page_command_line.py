import json
import re

import pytest
from doc_samples import ROOT

import tickwire as tw
from tickwire.cli import units

PAGE = "docs/command-line.md"
GAME = 'import tickwire as tw\nGAME = tw.Schema("caves")\n'
SERVER = """
import sys
import tickwire as tw
from game import GAME

with tw.listen(sys.argv[1], GAME, rendezvous=sys.argv[2]) as server:
    print(server.invite(), server.code)
    while True:
        for event in server.poll(0.01):
            if isinstance(event, tw.Received) and event.peer.connected:
                event.peer.send_unreliable(event.message)
"""


@pytest.fixture
def game(page):
    """Starts a rendezvous and an echo server, and fills them in. Gives the server's code."""
    (page.folder / "game.py").write_text(GAME)
    rendezvous = page.rendezvous()
    invite, code = (
        page.start("-c", SERVER, f"127.0.0.1:{page.port(7777)}", rendezvous).line().split()
    )
    for placeholder, value in {
        "INVITE": invite,
        "RENDEZVOUS": rendezvous,
        "K7QM-4XPD": code,
    }.items():
        page.fill(placeholder, value)
    return code


@pytest.mark.slow
@pytest.mark.runs(PAGE, "tickwire demo", "tickwire doctor", "tickwire keygen", "tickwire schema")
def test_the_commands_that_need_no_server(page):
    (page.folder / "game.py").write_text(GAME)
    demo = page.sh("tickwire demo")
    assert "connected and delivered" in page.sh("tickwire doctor").finish()
    assert page.sh("tickwire keygen server.key").finish() == page.sh("--show").finish() != ""
    assert "Saved it" in page.sh("--save schemas/1.json").finish()
    assert "It can play" in page.sh("--check").finish()
    assert "Wrote its TypeScript" in page.sh("--typescript").finish()
    assert "Every promise was kept" in demo.finish()


@pytest.mark.slow
@pytest.mark.runs(PAGE, "tickwire ping", "tickwire bots", "bots.py")
def test_ping_and_bots_reach_a_server_by_its_invite_and_by_its_code(page, game):
    page.fill("--count 200", "--count 5")
    page.fill("--duration 30s", "--duration 3s")
    by_invite, as_json, by_code = map(page.sh, ["ping 'INVITE'", "--json", "ping K7QM"])
    assert "identity is the one in the invite" in by_invite.finish()
    assert json.loads(as_json.finish())["transports"]["quic"]["pings"] == 50
    assert "The route was relayed" in by_code.finish()
    for bots, count in [(page.sh("bots 'INVITE'"), 5), (page.sh("bots K7QM"), 10)]:
        assert re.match(rf"(?s){count} of {count} bots connected.*your figure", bots.finish())


@pytest.mark.slow
@pytest.mark.runs(PAGE, "tickwire lag")
def test_a_game_connects_through_each_link(page, game):
    keys = ["lag 'INVITE'", "lag 127.0.0.1", "lag K7QM", "lag 'RENDEZVOUS'"]
    *invites, rendezvous = [link.line() for link in list(map(page.sh, keys))]
    options = {"rendezvous": rendezvous, "config": tw.Config(connect_timeout=40)}
    for target in [*invites, game]:
        with tw.connect(target, tw.Schema("caves"), **options) as client:
            assert client.time() > 0.05  # two round trips, each slower than this
            client.close(linger=0)


def test_every_unit_on_the_page_is_read():
    text = (ROOT / PAGE).read_text("utf-8").partition("## Units")[2]
    expected = {
        "Time": (units.duration("", 0), [0.05, 2, 300, 3600]),
        "Percentage": (units.share(""), [0.1]),
        "Size": (units.size("", 0, 10**9), [1500, 100_000, 2_000_000, 65_536, 2**20]),
        "Rate": (units.rate(""), [62_500, 250_000, 125_000_000, 250_000, 2**20]),
        "How often": (units.frequency("", "min"), [1800, 1800, 10]),
    }
    for quantity, (option, values) in expected.items():
        written = re.findall(r"`(.*?)`", re.search(rf"\| {quantity} \|(.*?)\|", text)[1])
        assert list(map(option.parser, written)) == values
