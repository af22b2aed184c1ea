"""What players paste, what editors do to files, and what a player is told when joining fails."""

import codecs
import errno

import pytest

import tickwire as tw
from support import Loopback, World, check_sentence

PASTES = {
    "spaces": "  {} \t".format,
    "newline": "{}\r\n".format,
    "double quotes": '"{}"'.format,
    "single quotes": " '{}'\n".format,
    "curly quotes": "\u201c{}\u201d".format,
    "upper case": str.upper,
    "lower case": str.lower,
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_pasted_invite_works_like_the_clean_one(world, paste):
    server = world.listen()
    assert world.join(server, PASTES[paste](server.invite())).client.connected
    wrong = server.invite().replace(server.fingerprint, tw.Identity.generate().fingerprint)
    assert world.refusal(PASTES[paste](wrong)).reason is tw.Reason.UNTRUSTED


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda invite: invite[:-5], "fingerprint"),
        (lambda invite: invite[:-5] + "!!!!!", "fingerprint"),
        (lambda invite: invite.partition("#")[0], "fingerprint"),
        (lambda invite: invite.replace(":7777", ""), "port"),
        (lambda invite: invite.replace("tickwire", "https"), "tickwire://"),
    ],
    ids=["cut short", "garbled", "no fingerprint", "no port", "another scheme"],
)
def test_a_damaged_invite_names_the_cause(damage, cause):
    with World() as world, pytest.raises(tw.ConfigError, match=cause):
        world.connect(damage(world.listen().invite()))


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n") + b"\r\n",
        bytes.rstrip,
    ],
    ids=["CRLF", "BOM", "both", "no final newline"],
)
def test_a_key_file_survives_a_text_editor(tmp_path, edit):
    path = tmp_path / "server.key"
    identity = tw.Identity.generate()
    identity.save(path)
    path.write_bytes(edit(path.read_bytes()))
    assert tw.Identity.load(path).fingerprint == identity.fingerprint


def test_a_taken_port_is_named():
    with Loopback() as loopback:
        address = loopback.listen().address
        with pytest.raises(tw.ListenError, match=str(address[1])) as caught:
            loopback.listen(address)
    assert isinstance(caught.value, OSError)
    assert isinstance(caught.value, tw.Error)
    assert caught.value.errno == errno.EADDRINUSE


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
