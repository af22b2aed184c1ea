"""Real firewalls and proxies, each in a network namespace of its own."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

import namespaces

pytestmark = pytest.mark.system

HERE = Path(__file__).parent


@pytest.fixture
def play(needs, tmp_path, monkeypatch):
    """`play(name, tools...)` runs that game of blocked_games.py."""
    path = [str(HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(path))

    def play(game, *tools):
        namespaces.require(needs, ["ip", "nft", *tools], "nft add table inet trial", "nftables")
        with ExitStack() as cleanup:
            network = namespaces.Namespaces(cleanup)
            process = network.spawn(network.namespace(), HERE / "blocked_games.py", game, tmp_path)
            assert process.stdout.read() == "played\n"

    return play


def test_udp_is_dropped_from_the_start_then_allowed_then_dropped_one_way_then_allowed(play):
    play("firewall")


def test_a_game_is_hosted_and_joined_by_a_code_with_no_udp(play):
    play("code")


def test_through_an_http_proxy_that_restarts(play):
    play("proxy", "tinyproxy")


def test_the_documented_deployment_survives_a_restart_of_caddy(play):
    play("caddy", "caddy", "tinyproxy")
