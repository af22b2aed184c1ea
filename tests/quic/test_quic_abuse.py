"""QUIC's handshake and streams with another end that breaks the rules."""

import itertools
import os

import pytest
from aioquic.buffer import Buffer
from aioquic.quic.packet import encode_quic_retry, pull_quic_header

import tickwire as tw
from proving_ground import CROWD, HUGE, PATIENT, Arena, impostor, initial, memory, wire
from support import KIB, MIB
from tickwire_transports import frames
from tickwire_transports.settings import RELIABLE, UNRELIABLE
from tickwire_transports.wire import BYTE, varint


def test_forged_quic_handshakes_that_reserve_memory_stop_at_the_crowd():
    with Arena("quic", config=PATIENT, frame=0.25) as arena:
        stranger = arena.stranger()
        with memory() as used:
            for _ in range(6):
                for _ in range(10):
                    stranger.send(initial(crypto_offset=500 * KIB))
                arena.step()
        assert used.kept < CROWD * 0.75 * MIB


@pytest.mark.parametrize("size", [1100, 1150, 2000])
def test_a_retry_with_a_huge_token_only_fails_the_attempt(size):
    def answer(datagram):
        if len(datagram) < 1200:  # not QUIC: the client is asking whether small packets pass
            return b"?"
        header = pull_quic_header(Buffer(data=datagram), host_cid_length=8)
        return encode_quic_retry(
            version=1,
            source_cid=os.urandom(8),
            destination_cid=header.source_cid,
            original_destination_cid=header.destination_cid,
            retry_token=bytes(size),
        )

    assert impostor("quic", answer) is tw.Reason.UNREACHABLE


# QUIC streams. A client's own one-way streams are 2, 6, 10 and so on.

STREAM_VIOLATIONS = {
    "streams without end": [(6 + 4 * index, BYTE[RELIABLE]) for index in range(100)],
    "a two-way stream": [(0, BYTE[RELIABLE])],
    "a stream for datagrams": [(6, BYTE[UNRELIABLE])],
    "a frame that is only announced": [(6, BYTE[RELIABLE] + varint(MIB))],
    "an empty frame": [(6, BYTE[RELIABLE] + varint(0))],
    "another lane's frame": [(6, BYTE[RELIABLE] + wire.streamed(wire.messages(1, 0, [b""])))],
    "the end of a stream": [(2, b"", True)],
}


def test_each_misuse_of_a_stream_ends_that_connection_at_once():
    with Arena("quic") as arena:
        for name, writes in STREAM_VIOLATIONS.items():
            rogue = arena.rogue()
            for write in writes:
                rogue.write(*write)
            assert arena.expel(rogue, within=0.2) is tw.Reason.PROTOCOL_ERROR, name


def test_confirming_stream_data_that_never_left_does_not_empty_the_queue_for_ever():
    """Otherwise it would leave the send buffer's books, and pile up inside aioquic."""
    with Arena("quic") as arena:
        rogue = arena.rogue(stream_window=0, window=HUGE)
        for count in range(1, 1500):
            if not rogue.peer.send_reliable(bytes(1100)):
                break
            arena.server.flush()
            rogue.say(wire.frame(frames.CONFIRM, RELIABLE, count))
            if count % 25 == 0:
                arena.step()
        assert count > 500
        assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR
        assert "more than was sent" in arena.events(arena.server, tw.Disconnected)[-1].detail


def test_confirming_past_a_hole_in_a_stream_ends_the_connection():
    """aioquic keeps all that follows a piece of stream until that piece is acknowledged."""
    with Arena("quic") as arena:
        rogue = arena.rogue(window=HUGE)
        hear = rogue.quic.receive_datagram
        rogue.quic.receive_datagram = lambda data, *rest: 700 < len(data) < 900 or hear(data, *rest)
        counts = itertools.count(1)
        streams = rogue.peer._remote.connection.carrier._send_streams._streams

        def send_and_confirm():
            rogue.peer.send_reliable(bytes(700 if next(counts) == 1 else 1100))
            arena.server.flush()
            stream = streams[RELIABLE]  # congestion control holds some messages back
            written = stream.confirmed + len(stream.unconfirmed)
            rogue.say(wire.frame(frames.CONFIRM, RELIABLE, written))

        assert arena.expel(rogue, 20, send_and_confirm) is tw.Reason.PROTOCOL_ERROR
        assert "never arrives" in arena.events(arena.server, tw.Disconnected)[-1].detail


def test_a_peer_that_never_acknowledges_quic_packets_is_given_up_on():
    """aioquic keeps a record of each packet that it sends, acks included, until it is answered."""
    with Arena("quic", frame=0.25) as arena:
        rogue = arena.rogue()
        rogue.hears_quic = False
        assert arena.expel(rogue, 45, lambda: rogue.quic.send_ping(0)) is tw.Reason.MAX_RETRIES
