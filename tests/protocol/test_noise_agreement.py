"""Our Noise handshake agrees with the noiseprotocol package's, in both roles."""

import os

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from plain_client import secrets, start_noise

from tickwire_transports.rudp.noise import Handshake, public_bytes
from tickwire_transports.wire import Malformed

pytestmark = pytest.mark.once

PAYLOADS = pytest.mark.parametrize("payload", [b"", b"proof" * 30], ids=["empty", "long"])


def pair(we_initiate, their_prologue=b"prologue"):
    ours, theirs = X25519PrivateKey.generate(), X25519PrivateKey.generate()
    noise = start_noise(their_prologue, not we_initiate, theirs.private_bytes_raw())
    return Handshake(b"prologue", ours), noise, public_bytes(ours), public_bytes(theirs)


@PAYLOADS
def test_as_the_initiator(payload):
    ours, theirs, our_static, their_static = pair(True)
    state = theirs.noise_protocol.handshake_state
    assert theirs.read_message(ours.write_first()) == b""
    assert ours.read_second(bytes(theirs.write_message(payload))) == payload
    assert theirs.read_message(ours.write_third(payload)) == payload
    assert (ours.remote_static, state.rs.public_bytes) == (their_static, our_static)
    assert ours.split() == secrets(theirs)[::-1]


@PAYLOADS
def test_as_the_responder(payload):
    ours, theirs, our_static, their_static = pair(False)
    state = theirs.noise_protocol.handshake_state
    ours.read_first(bytes(theirs.write_message()))
    assert theirs.read_message(ours.write_second(payload)) == payload
    assert ours.read_third(bytes(theirs.write_message(payload))) == payload
    assert (ours.remote_static, state.rs.public_bytes) == (their_static, our_static)
    assert ours.split() == secrets(theirs)


def test_another_prologue_fails_the_handshake():
    ours, theirs, _, _ = pair(True, b"other")
    theirs.read_message(ours.write_first())
    with pytest.raises(Malformed):
        ours.read_second(bytes(theirs.write_message()))


def test_a_damaged_message_does_not_spoil_the_real_one():
    ours, theirs, _, _ = pair(True)
    theirs.read_message(ours.write_first())
    second = bytes(theirs.write_message(b"real"))
    with pytest.raises(Malformed):
        ours.read_second(second[:-16] + os.urandom(16))
    assert ours.read_second(second) == b"real"
