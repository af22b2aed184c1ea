import pytest


@pytest.mark.runs("docs/how-to/friends.md", "game.py", "host.py", "join.py")
def test_a_friend_joins_the_hosts_game_by_its_code(page):
    page.env["CAVES_RENDEZVOUS"] = page.rendezvous()
    host = page.start("host.py")
    code = host.line().removeprefix("The code is ")
    assert host.line() == "Player 1 says 'Hello!'"
    assert page.start("join.py", code).line() == host.line() == "Player 2 says 'Hello!'"
