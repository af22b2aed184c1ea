import coin_chase
import pytest
from coin_chase import EARNED

PAGE = "docs/how-to/getting-back-in.md"


def visit(page, invite, gold):
    """Run the client until it has dug and has `gold`, and crash it. Returns its greeting."""
    client = page.start("client.py", invite)
    greeting = client.line()
    assert [client.line(), client.line()] == [f"Player 1 has {n} gold." for n in (gold - 1, gold)]
    client.kill()
    return greeting


@pytest.mark.runs(PAGE, "server.py", "client.py")
def test_a_killed_client_gets_back_in_with_its_gold(page):
    server = page.start("server.py")
    invite = server.line()
    assert visit(page, invite, gold=1) == "Welcome."
    assert visit(page, invite, gold=2) == "Welcome back."
    assert server.line() == "Waiting for player 1."


@pytest.mark.slow
@pytest.mark.runs(PAGE, "attempt.reclaim", "login=")
def test_an_account_gets_its_seat_without_the_ticket(page):
    page.patch("attempt.reclaim")
    page.patch("login=")
    invite = page.start("server.py").line()
    assert visit(page, invite, gold=1) == "Welcome."
    (page.folder / "ticket.txt").unlink()
    assert visit(page, invite, gold=2) == "Welcome back."


@pytest.mark.slow
@pytest.mark.runs(PAGE, "# host.py", "# player.py")
def test_a_guest_gets_its_entity_back_until_its_seat_is_freed(page):
    coin_chase.prepare(page)
    page.patch("# host.py")
    page.patch("# player.py")
    host, code = coin_chase.host(page)
    guest = coin_chase.join(page, code)
    guest.type("gold")
    host.expect(f"tomato:{EARNED}")
    guest.kill()

    guest = coin_chase.join(page, code)
    guest.expect(rf"^gold=5 tomato:\d+ white:{EARNED}$")
    guest.type("quit")
    host.expect(r"^gold=5 white:\d+$")

    page.fill("hold_seats=120", "hold_seats=0.1, config=tw.Config(silence_timeout=3)")
    host, code = coin_chase.host(page)
    guest = coin_chase.join(page, code)
    host.expect("tomato")
    guest.kill()
    host.expect(r"^gold=5 white:\d+$")
