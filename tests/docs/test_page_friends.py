import pytest
from coin_chase import PLACEHOLDER

PAGE = "docs/how-to/friends.md"


def joining(page, code):
    friend = page.start("join.py")
    friend.type(code)
    return friend


@pytest.mark.runs(PAGE, "game.py", "host.py", "join.py")
def test_a_friend_joins_the_hosts_game_by_its_code(page):
    page.fill(PLACEHOLDER, page.rendezvous())
    host = page.start("host.py")
    code = host.line().removeprefix("The code is ")
    assert host.line() == "Player 1 says 'Hello!'"
    assert joining(page, code).line() == "Code: Player 2 says 'Hello!'"
    assert host.line() == "Player 2 says 'Hello!'"

    stranger = joining(page, "0000-0000")
    stranger.finish(code=1)
    assert "NOT_FOUND" in stranger.errors


@pytest.mark.slow
@pytest.mark.runs(PAGE, "server.advertise", "browse.py")
def test_an_advertised_game_is_listed_with_its_code(page):
    page.fill(PLACEHOLDER, page.rendezvous())
    page.patch("server.advertise")
    host = page.start("host.py")
    code = host.line().removeprefix("The code is ")
    assert host.line() == "Player 1 says 'Hello!'"
    assert page.run("browse.py") == f"{code}  Friday night  1/4\n"


@pytest.mark.slow
@pytest.mark.runs(PAGE, "member.py")
def test_a_session_and_its_code_outlive_the_host(page):
    page.fill(PLACEHOLDER, page.rendezvous())
    ann = page.start("member.py", "Ann")
    code = ann.line().removeprefix("The code is ")
    bob = page.start("member.py", "Bob", code)
    assert ann.line() == "'Bob' says 'Hello!'"
    bob.expect("'Ann' says 'Hello!'")
    ann.abort()
    assert bob.line() == "You are the host now."
    page.start("member.py", "Cat", code).expect("'Bob' says 'Hello!'")
    assert bob.line() == "'Cat' says 'Hello!'"
