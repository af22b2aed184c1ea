import pytest


@pytest.mark.runs("docs/how-to/getting-back-in.md")
def test_a_killed_client_gets_back_in_with_its_gold(page):
    crash = "import os, runpy, tickwire; tickwire.Client.close = lambda _: os._exit(0); "
    server = page.start("server.py")
    invite = server.line()
    first = page.run("-c", crash + "runpy.run_path('client.py')", invite)
    assert first.startswith("Welcome.\nPlayer 1 has 0 gold.\n")
    assert page.run("client.py", invite).startswith("Welcome back.\nPlayer 1 has 3 gold.")
    assert [server.line(), server.line()] == ["Waiting for player 1.", "Player 1 has left."]
