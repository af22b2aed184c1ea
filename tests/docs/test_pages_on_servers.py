"""The how-tos on logins, connect tokens, Agones and metrics."""

from urllib.request import urlopen

import pytest

import tickwire as tw


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        return response.read().decode()


@pytest.mark.runs("docs/how-to/logins.md")
def test_a_login_is_checked_and_an_invite_outlives_a_restart(page):
    server = page.start("server.py")
    invite = server.line()
    stranger = page.start("client.py", invite, "guess")
    stranger.finish(code=1)
    assert stranger.errors == "Your sign-in is not valid. Sign in again. (code 401)\n"

    server.kill()
    server = page.start("server.py")
    assert server.line() == invite
    assert page.run("client.py", invite, "5f1c9a") == "You are player 1.\n"
    assert server.line() == "Ada has joined."


@pytest.mark.runs(
    "docs/how-to/tokens.md", "make_key.py", "server.py", "matchmaker.py", "client.py", "set_keys"
)
def test_a_token_works_once_and_a_new_key_is_trusted(page):
    from tickwire import fleet

    page.run("make_key.py")
    new_key = fleet.TokenKey.generate()
    (page.folder / "new.pub").write_text(new_key.export_public())
    page.splice("set_keys", before="print(server.invite())")
    server = page.start("server.py")
    invite = server.line()

    token = page.run("matchmaker.py", invite, "account-17").strip()
    assert page.run("client.py", invite, token) == "You are player 1.\n"
    assert server.line() == "account-17 joins the red team."
    with pytest.raises(tw.ConnectError) as refusal:
        tw.connect(invite, login=token)
    assert refusal.value.code == fleet.TokenRefusal.REUSED

    token = new_key.issue(invite.partition("#")[2], "account-18", claims={"team": "blue"})
    with tw.connect(invite, login=token):
        assert server.line() == "account-18 joins the blue team."


@pytest.mark.runs("docs/how-to/agones.md")
def test_a_match_ends_when_its_last_player_leaves(page):
    page.env.pop("AGONES_SDK_HTTP_PORT", None)
    for program in ("server.py", "async_server.py"):
        server = page.start(program)
        tw.connect(server.line()).close()
        assert server.finish() == "Saving the match.\n"


@pytest.mark.runs("docs/how-to/metrics.md", "server.py")
def test_a_scrape_counts_the_servers_players(page):
    page.fill("7778", page.port(7778))
    server = page.start("server.py")
    with tw.connect(server.line()):
        server.expect("Connected")
        metrics = scrape(page.port(7778))
    assert 'tickwire_server_peers{server="default",transport="rudp"} 1.0' in metrics


@pytest.mark.runs("docs/how-to/metrics.md", "tickwire rendezvous")
def test_a_scrape_counts_the_rendezvouss_sessions(page):
    invite = page.sh("tickwire rendezvous").expect(r"tickwire://\S+")[0]
    with tw.listen("127.0.0.1:0", rendezvous=invite):
        assert "tickwire_rendezvous_sessions 1.0" in scrape(page.port(7701))
