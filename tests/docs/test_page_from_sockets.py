import pytest

PAGE = "docs/how-to/from-sockets.md"


def stage(prefix, *marks):
    files = (f"{prefix}server.py", f"{prefix}client.py")
    shared = () if prefix else ("game.py",)
    return pytest.param(*files, marks=[pytest.mark.runs(PAGE, *files, *shared), *marks])


@pytest.mark.parametrize(
    ("server", "client"), [stage("old_"), stage("halfway_", pytest.mark.slow), stage("")]
)
def test_two_players_see_each_other_move(page, server, client):
    address = page.start(server).line()
    first = page.start(client, address)
    first.expect(r"^\{1: \d+\}$")
    second = page.start(client, address)
    for player in (first, second):
        player.expect(r"^\{1: \d\d+, 2: \d\d+\}$")
