"""What a player is told, and how soon, when joining fails or the server restarts."""

import pytest

import tickwire as tw
from support import check_sentence


def check_refusal(world, target, reason, within, **options):
    start = world.time()
    error = world.refusal(target, **options)
    assert error.reason is reason
    assert world.time() - start <= within
    check_sentence(error.detail)
    assert error.detail in str(error)
    return error.detail


def test_nothing_listening_is_unreachable_by_the_connect_timeout(world):
    invite = world.listen().invite(port=7778)
    check_refusal(world, invite, tw.Reason.UNREACHABLE, within=tw.Config().connect_timeout + 0.05)


def test_a_full_server_says_so_at_once(world):
    server, _, _ = world.join(world.listen(max_peers=1))
    check_refusal(world, server, tw.Reason.FULL, within=0.5)


def test_different_builds_are_both_named_at_once(world):
    server = world.listen(schema=tw.Schema("caves", version=41))
    older = tw.Schema("caves", version=37)
    detail = check_refusal(world, server, tw.Reason.SCHEMA_MISMATCH, within=0.5, schema=older)
    assert "41" in detail
    assert "37" in detail


def restart(world, server, identity):
    host = world.crash(server)
    server = world.listen(host=host, identity=identity)
    host.online = True
    return server


@pytest.mark.parametrize("busy", [True, False], ids=["in play", "idle"])
def test_a_restarted_server_says_so_promptly(world, tmp_path, busy):
    key = tmp_path / "server.key"
    server, client, _ = world.join(world.listen(identity=key))
    invite = server.invite()
    world.run(1)
    server = restart(world, server, key)
    if busy:
        client.send_unreliable(b"input")
    goodbye = world.expect(client, tw.Disconnected, timeout=0.5 if busy else 3)
    assert goodbye.reason is tw.Reason.RESET
    check_sentence(goodbye.detail)
    assert world.events(server) == []
    world.check_talks(world.join(server, invite))


def test_a_stranger_on_the_servers_port_cannot_reset_a_connection(world):
    server, client, _ = world.pair(config=tw.Config(silence_timeout=4))
    restart(world, server, tw.Identity.generate())
    client.send_unreliable(b"input")
    assert world.expect(client, tw.Disconnected).reason is tw.Reason.TIMEOUT
