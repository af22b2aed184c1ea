"""A player's end of the relay, and the holding back of datagrams above it."""

import pytest

from tickwire.p2p.rendezvous._relay_socket import RelaySocket
from tickwire.p2p.wire._datagrams import relay_id_of, write_relayed
from tickwire_transports import NEVER, TransportEndpoint

NODE, DIRECT = ("192.0.2.1", 7700), ("192.0.2.2", 9)
TOKEN, KEY, PAYLOAD = b"token!", "a" * 52, bytes(20)
RELAYED = b"\x0a\x01" + TOKEN + relay_id_of(KEY) + PAYLOAD


class Wire:
    """A socket that keeps what it is given."""

    def __init__(self):
        self.sent, self.waiting = [], []

    def send(self, datagrams, addresses):
        self.sent += zip(datagrams, addresses, strict=True)

    def receive(self, limit):
        return self.waiting


@pytest.fixture
def endpoint():
    return TransportEndpoint(1 << 20, lambda: None, 0, NEVER)


@pytest.fixture
def relay(endpoint):
    relay = RelaySocket(Wire(), endpoint)
    relay.use_node(NODE, TOKEN)
    return relay


def test_only_datagrams_for_a_relay_address_go_to_the_node_and_count_whole(endpoint, relay):
    endpoint.send_datagram(PAYLOAD, relay.address_of(KEY))
    endpoint.send_datagram(PAYLOAD, DIRECT)
    relay.send(*endpoint.take_datagrams())
    assert relay.inner.sent == [(RELAYED, NODE), (PAYLOAD, DIRECT)]
    assert (endpoint.totals.packets_sent, endpoint.totals.bytes_sent) == (2, 56)


def test_only_datagrams_with_the_token_are_unwrapped_and_count_whole(endpoint, relay):
    foreign = write_relayed(b"other!", relay_id_of(KEY), PAYLOAD)
    relay.inner.waiting = [(RELAYED, NODE, 0.0), (foreign, NODE, 0.0)]
    arrivals = relay.receive(10)
    assert arrivals == [(PAYLOAD, relay.address_of(KEY), 0.0), (foreign, NODE, 0.0)]
    for data, address, _ in arrivals:
        endpoint.handle_datagram(data, address, 0.0, 0.0)
    assert (endpoint.totals.packets_received, endpoint.totals.bytes_received) == (2, 72)


def test_an_address_from_an_earlier_node_goes_through_the_new_one(relay):
    address = relay.address_of(KEY)
    relay.use_node(DIRECT, TOKEN)
    relay.send([PAYLOAD], [address])
    assert relay.inner.sent == [(RELAYED, DIRECT)]


def test_a_datagram_is_intercepted_before_it_is_wrapped_and_is_counted_once(endpoint, relay):
    member = relay.address_of(KEY)
    endpoint.intercept_datagrams(lambda data, address: address == member)
    endpoint.send_datagram(PAYLOAD, member)
    endpoint.send_datagram(PAYLOAD, DIRECT)
    relay.send(*endpoint.take_datagrams())
    assert relay.inner.sent == [(PAYLOAD, DIRECT)]
    endpoint.intercept_datagrams(None)
    endpoint.requeue_datagram(PAYLOAD, member)
    relay.send(*endpoint.take_datagrams())
    assert relay.inner.sent[1:] == [(RELAYED, NODE)]
    assert (endpoint.totals.packets_sent, endpoint.totals.bytes_sent) == (2, 56)
