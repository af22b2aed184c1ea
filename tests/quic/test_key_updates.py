"""aioquic's keys are replaced in time. Here a key lasts for a few packets, and not for millions."""

from collections import Counter

import pytest
from aioquic.quic.connection import QuicConnection
from aioquic.quic.crypto import CryptoContext

import tickwire as tw
from support import World, numbered
from tickwire_transports.quic import key_updates

LIMIT = 150


@pytest.fixture
def uses(monkeypatch):
    """How many packets each key has protected."""
    assert 2 * key_updates.PACKETS_PER_KEY <= 2**23
    monkeypatch.setattr(key_updates, "PACKETS_PER_KEY", LIMIT)
    counts, encrypt = Counter(), CryptoContext.encrypt_packet

    def counted(keys, *arguments):
        counts[keys.secret] += 1
        return encrypt(keys, *arguments)

    monkeypatch.setattr(CryptoContext, "encrypt_packet", counted)
    return counts


def exchange(world, ways):
    messages = [numbered(number, 1000) for number in range(1000)]
    for start in range(0, len(messages), 4):
        for sender, _ in ways:
            assert all(sender.send_reliable(message) for message in messages[start : start + 4])
        world.step()
    for _, receiver in ways:
        assert world.receive(receiver, len(messages)) == messages


@pytest.mark.parametrize("loss", [0, 0.1])
@pytest.mark.parametrize("directions", [["up"], ["down"], ["up", "down"]], ids="+".join)
def test_no_key_is_overused_and_no_message_is_lost(uses, directions, loss):
    with World("quic", tw.Link(latency=0.01, jitter=0.003, loss=loss)) as world:
        pair = world.pair()
        exchange(world, [pair.way(direction) for direction in directions])
    assert max(uses.values()) < 2 * LIMIT < uses.total()


def test_the_keys_of_a_sender_that_never_begins_an_update_are_replaced_too(
    uses, monkeypatch, direction
):
    request = QuicConnection.request_key_update

    def only_at_the_receiver(quic):
        if quic.configuration.is_client == (direction == "down"):
            request(quic)

    monkeypatch.setattr(QuicConnection, "request_key_update", only_at_the_receiver)
    with World("quic", tw.Link(latency=0.01, loss=0.05)) as world:
        sender, receiver = world.pair().way(direction)
        for sent in range(10, 800, 10):  # in bursts, so that little is in flight beside LIMIT
            assert all(sender.send_reliable(bytes(1000)) for _ in range(10))
            world.receive(receiver, sent)
    assert max(uses.values()) < 2 * LIMIT < uses.total()
