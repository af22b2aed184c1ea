"""The how-tos on types, channels, state, groups, requests and pipelines."""

import random

import pytest

import tickwire as tw
from support import Loopback

SENDS_BYTES = """
import sys, game, tickwire as tw

with tw.connect(sys.argv[1], game.GAME) as client:
    client.send(b"not a move")
    while client.connected:
        events = client.poll(timeout=0.1)
    print(events[-1].detail)
"""

ROUND_TRIPS = """
import dice, pong, tickwire as tw

trail = pong.np.arange(2, dtype="float32")
ball = pong.Ball(pong.Vector2(3, 4), (trail > 0.5).sum(), trail)
for game, message in [(pong.GAME, ball), (dice.GAME, dice.Odds(dice.Fraction(1, 6)))]:
    with tw.listen("127.0.0.1:0", game) as server, server.connect_local() as client:
        client.poll()
        client.send(message)
        client.flush()
        print(server.poll()[-1].message)
"""

ON_A_SLOW_LINK = """
import functools, runpy, tickwire as tw

slow = tw.Config(simulate=tw.Link(bandwidth=500_000))
tw.connect = functools.partial(tw.connect, config=slow)
runpy.run_path("client.py")
"""


@pytest.fixture
def players():
    """Makes clients in this process, which is quicker than starting one for each."""
    with Loopback() as loopback:
        yield loopback


@pytest.mark.runs("docs/how-to/typed-messages.md", "game.py", "server.py", "client.py")
def test_the_shop_sees_only_valid_orders(page):
    server = page.start("server.py")
    invite = server.line()
    refusal = page.run("client.py", invite, -1000)
    assert all(word in refusal for word in ("PROTOCOL_ERROR", "Buy", "amount")), refusal
    assert page.run("-c", SENDS_BYTES, invite) == "That is not part of this game.\n"
    assert page.start("client.py", invite, 2).line() == "You have 98 gold left."
    assert server.line() == "Player 3 buys 2 rope."


@pytest.mark.runs("docs/how-to/typed-messages.md", "pong.py", "dice.py")
def test_library_types_and_converted_ones_arrive_as_themselves(page):
    assert page.run("-c", ROUND_TRIPS).splitlines()[-2:] == [
        "Ball(position=Vector2(3, 4), bounces=1, trail=array([0., 1.], dtype=float32))",
        "Odds(chance=Fraction(1, 6))",
    ]


@pytest.mark.runs("docs/how-to/channels.md")
def test_the_greeting_overtakes_the_map_whose_progress_shows(page):
    (page.folder / "level.map").write_bytes(random.Random(0).randbytes(300_000))
    client = page.start("-c", ON_A_SLOW_LINK, page.start("server.py", "level.map").line())
    lines = list(iter(client.line, "The map is here: 300,000 bytes."))
    lines.remove("Welcome! The map is on its way.")
    progress = [int(line.removesuffix("%")) for line in lines]
    assert progress == sorted(progress)
    assert progress[0] < progress[-1]


@pytest.mark.runs("docs/how-to/state.md")
def test_every_ship_is_seen_to_move(page):
    client = page.start("client.py", page.start("server.py").line())
    for ship in (1, 2, 3):
        first, second = (float(client.expect(rf"Ship {ship} is at (.*)\.")[1]) for _ in "12")
        assert 100 * (ship - 1) < first < second


@pytest.mark.runs("docs/how-to/groups.md")
def test_chat_reaches_teammates_alone(page, players):
    invite = page.start("server.py").line()
    scout = page.start("client.py", invite, "anyone here?")
    assert scout.line() == "You are in the red team."
    rival, medic, spy = (players.connect(invite) for _ in range(3))
    medic.send("flank left")
    players.poll(medic)
    assert scout.line() == "Player 3: 'flank left'"
    spy.send("quiet here")
    assert players.receive(rival, 2) == ["You are in the blue team.", "Player 4: 'quiet here'"]


@pytest.mark.runs("docs/how-to/requests.md", "server.py", "client.py", ".wait()", "async_client.py")
def test_a_request_is_answered_or_refused(page):
    page.splice(".wait()", before="asked = {")
    invite = page.start("server.py").line()
    waited, answer, refusal = page.run("client.py", invite).splitlines()
    assert (waited, answer) == ("A torch costs 5", "The rope costs 3.")
    assert refusal.startswith("No moon: ")
    assert "Not for sale." in refusal
    assert page.run("async_client.py", invite) == "A torch costs 5\n"


@pytest.mark.runs("docs/how-to/requests.md", "receipt=")
def test_a_receipt_tells_who_has_read_the_offer(page, players):
    page.splice("receipt=", before="case tw.Requested(_, _, call)")
    server = page.start("server.py")
    invite = server.line()
    players.receive(players.connect(invite), 1)
    assert server.line() == "Player 1 has the offer."
    with tw.connect(invite) as never_polls:
        never_polls.request("rope").wait()
    assert server.line() == "Player 2 may have missed the offer."


@pytest.mark.runs("docs/how-to/pipelines.md")
def test_the_map_travels_compressed(page):
    server = page.start("server.py")
    assert page.start("client.py", server.line()).line() == "The map has 16,000 bytes."
    assert 0 < int(server.expect(r"Sent the map in (\d+) bytes")[1]) < 160
