"""Which servers a client trusts: identities, pins and pasted invites, on live connections."""

import codecs
import os
import re
import stat

import pytest

import tickwire as tw
from support import Loopback, World, noise


def address_of(world, server):
    return world.hosts[server].ip, server.address[1]


def test_an_identity_file_is_made_on_first_use_and_then_reused(world, tmp_path):
    path = tmp_path / "server.key"
    first = world.listen(identity=path)
    assert list(tmp_path.iterdir()) == [path]
    if os.name == "posix":
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    second = world.listen(identity=str(path))
    assert first.fingerprint == second.fingerprint == tw.Identity.load(path).fingerprint
    world.check_talks(world.join(second, address_of(world, second), trust=first.fingerprint))


def test_an_identity_survives_saving_and_each_new_one_differs(tmp_path):
    identity = tw.Identity.generate()
    identity.save(tmp_path / "key")
    assert tw.Identity.load(tmp_path / "key").fingerprint == identity.fingerprint
    with World() as world:
        assert world.listen(identity=identity).fingerprint == identity.fingerprint
        pins = {identity.fingerprint, world.listen().fingerprint, world.listen().fingerprint}
    assert len(pins) == 3


@pytest.mark.parametrize(
    "content", [b"", b"not a key\n", noise(200)], ids=["empty", "text", "junk"]
)
def test_a_damaged_identity_file_is_named_and_left_alone(tmp_path, content):
    path = tmp_path / "damaged.key"
    path.write_bytes(content)
    with World() as world, pytest.raises(tw.ConfigError, match=r"damaged\.key"):
        world.listen(identity=path)
    assert path.read_bytes() == content


def test_a_wrong_pin_fails_at_once_and_the_login_is_never_sent(world):
    attempts = []
    impostor = world.listen(authenticate=attempts.append)
    invite = impostor.invite().replace(impostor.fingerprint, tw.Identity.generate().fingerprint)
    start = world.time()
    assert world.refusal(invite, login="password").reason is tw.Reason.UNTRUSTED
    assert world.time() - start < 1
    world.run(2)
    assert attempts == []
    assert world.events(impostor) == []


def test_trust_takes_one_fingerprint_several_or_any(world):
    server = world.listen()
    address = address_of(world, server)
    others = [tw.Identity.generate().fingerprint for _ in range(2)]
    pin = server.fingerprint
    for trust in (pin, pin.swapcase(), [*others, pin], tw.Trust.ANY):
        assert world.join(server, address, trust=trust).client.connected
    assert world.refusal(address, trust=others).reason is tw.Reason.UNTRUSTED


def test_a_remote_target_without_a_pin_raises_and_lists_the_choices(world):
    server = world.listen()
    with pytest.raises(tw.ConfigError) as caught:
        world.connect(address_of(world, server))
    for choice in ("invite", "fingerprint", "Trust.ANY"):
        assert choice in str(caught.value)
    world.run(0.1)
    assert server.stats.packets_received == 0


@pytest.mark.parametrize("trust", ["not a fingerprint", "", [], 7])
def test_trust_that_pins_nothing_raises(trust):
    with World() as world, pytest.raises(tw.ConfigError):
        world.connect(address_of(world, world.listen()), trust=trust)


def test_a_loopback_target_needs_no_pin(transport):
    with Loopback(transport) as loopback:
        server = loopback.listen()
        loopback.check_talks(loopback.join(server, server.address))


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


def test_an_invite_holds_the_address_and_the_fingerprint(world):
    server = world.listen()
    pin = server.fingerprint
    assert re.fullmatch("[a-z2-7]{52}", pin.lower())
    assert server.invite() == f"tickwire://{world.hosts[server].ip}:7777#{pin}"
    assert server.invite("game.test", 9) == f"tickwire://game.test:9#{pin}"
    assert server.invite("::1") == f"tickwire://[::1]:7777#{pin}"


@pytest.mark.parametrize("form", ["{}:{}".format, lambda *address: address], ids=["text", "tuple"])
def test_a_target_may_be_a_plain_address(world, form):
    server = world.listen()
    target = form(world.hosts[server].ip, 7777)
    world.check_talks(world.join(server, target, trust=server.fingerprint))


@pytest.mark.parametrize(
    "target",
    ["", "127.0.0.1", "127.0.0.1:port", "127.0.0.1:70000", ("127.0.0.1", -1), "tickwire://", None],
)
def test_a_malformed_target_raises_at_the_call(target):
    with World() as world, pytest.raises(tw.ConfigError):
        world.connect(target, wait=False, trust=tw.Trust.ANY)
