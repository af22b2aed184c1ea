"""The Python side of the arena's page. `make test-web` runs the page itself."""

import http.client
import os
import subprocess
import sys
from contextlib import closing
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from examples.arena import page

pytestmark = pytest.mark.once


def test_without_node_the_command_says_what_to_install(tmp_path):
    command = [sys.executable, "-m", "examples.arena", "--web", "--listen", "127.0.0.1:0"]
    env = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run(command, cwd=page.ROOT, env=env, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"The arena's page is built with Node 20")


def test_the_page_server_gives_only_its_files_and_a_link_with_the_invite():
    invite = "tickwire://127.0.0.1:7777?web#abc"
    with page.PageServer({"/": ("text/html", b"hello")}, "127.0.0.1", 0) as server:
        link = urlsplit(server.link(invite))
        answers = []
        for path in ("/?from=chat", "/page.py", "/../pyproject.toml"):
            with closing(http.client.HTTPConnection(link.netloc, timeout=10)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                answers.append(response.read() if response.status == 200 else response.status)
        with pytest.raises(page.PageError, match=f"port {link.port} .* another port"):
            page.PageServer({}, "127.0.0.1", link.port)
        server.shutdown()
    assert answers == [b"hello", 404, 404]
    assert unquote(link.fragment) == invite
    rendezvous = "tickwire://127.0.0.1:7700?web=wss://a.example/b&c#def"
    by_code = urlsplit(server.link(invite, rendezvous, "K7QM-4XPD")).fragment
    assert parse_qs(f"invite={by_code}") == {"invite": ["K7QM-4XPD"], "rendezvous": [rendezvous]}
