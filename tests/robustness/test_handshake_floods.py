"""Strangers who have not logged in, and may not even be at the address that they claim."""

import os

import pytest
from aioquic.buffer import Buffer
from aioquic.quic.crypto import CryptoPair
from aioquic.quic.packet import QuicPacketType, encode_quic_retry, pull_quic_header
from aioquic.quic.packet_builder import QuicPacketBuilder
from proving_ground import Arena, memory, wire

import tickwire as tw
from support import KIB, MIB, World
from tickwire_transports.handshake_limiter import MAX_PENDING_PER_ADDRESS
from tickwire_transports.packet import protection
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, INIT_SIZE, write_init
from tickwire_transports.wire import BYTE, varint

CROWD = 32
PATIENT = tw.Config(connect_timeout=2.0)


def initial(token=b"", crypto_offset=0):
    """A QUIC first packet with one byte of a ClientHello, which costs its sender nothing."""
    destination = os.urandom(8)
    crypto = CryptoPair()
    crypto.setup_initial(cid=destination, is_client=True, version=1)
    builder = QuicPacketBuilder(
        host_cid=os.urandom(8),
        peer_cid=destination,
        peer_token=token,
        version=1,
        is_client=True,
        max_datagram_size=1200,
    )
    builder.start_packet(QuicPacketType.INITIAL, crypto)
    builder.start_frame(6).push_bytes(varint(crypto_offset) + b"\1\1")
    return builder.flush()[0][0]


def first_packet(transport, proof=b""):
    return initial(proof) if transport == "quic" else write_init(os.urandom(6), proof, b"\t" * 32)


def asks_for_proof(datagram):
    return datagram[0] == protection.COOKIE or datagram[0] & 0xF0 == 0xF0


def flood(arena, count, proof=b""):
    """First packets from addresses that never answer, as forged ones would not."""
    strangers = [arena.stranger() for _ in range(count)]
    for stranger in strangers:
        stranger.send(first_packet(arena.transport, proof))
    arena.step()
    return strangers


def crowd(arena):
    """Leave so many handshakes pending that each newcomer must prove its address."""
    for _ in range(CROWD // 4):
        flood(arena, 4)
    arena.run(0.2)


def test_a_flood_from_forged_addresses_holds_no_state_and_keeps_nobody_out(transport):
    with Arena(transport) as arena:
        crowd(arena)
        stranger = arena.stranger()
        datagrams = [first_packet(transport) for _ in range(300)]
        with memory() as used:
            for datagram in datagrams:
                stranger.send(datagram)
            arena.step()
            answers = [asks_for_proof(answer) for answer in stranger.receive()]
        assert answers == [True] * 300
        assert used.kept < 48 * KIB
        assert stranger.bytes_received < stranger.bytes_sent / 4
        started = arena.time()
        arena.connect(arena.server, host=arena.net.host(link=tw.Link(latency=0.001))).close()
        assert arena.time() - started < 0.05


def test_a_made_up_proof_of_address_starts_no_handshake(transport):
    with Arena(transport) as arena:
        crowd(arena)
        for stranger in flood(arena, 20, proof=bytes(COOKIE_SIZE)):
            assert all(asks_for_proof(answer) for answer in stranger.receive())


def test_a_proof_of_address_is_no_good_from_another_address(transport):
    with Arena(transport) as arena:
        crowd(arena)
        owner, thief = arena.caller(), arena.stranger()
        arena.step()
        owner.send = thief.send
        owner.pump()
        arena.step()
        assert thief.sent
        assert all(asks_for_proof(answer) for answer in thief.receive())


def test_one_address_may_have_only_so_many_logins_pending(transport):
    with Arena(transport, frame=0.1) as arena:
        host = arena.net.host()
        for _ in range(MAX_PENDING_PER_ADDRESS // 6 + 2):
            arena.rogues += [arena.caller(host) for _ in range(6)]
            arena.step()
        arena.run(0.5)
        assert 0 < sum(rogue.secured for rogue in arena.rogues) <= MAX_PENDING_PER_ADDRESS
        assert arena.server.stats.refused["busy"] > 0
        client = arena.connect(arena.server, wait=False)
        arena.expect(client, tw.Connected, 1.0)


def test_an_address_that_cycles_through_handshakes_does_not_keep_others_out():
    with Arena("rudp", frame=0.005) as arena:
        host = arena.net.host()

        def cycle():
            for rogue in arena.rogues:
                if rogue.secured:
                    rogue.say(wire.goodbye())
            arena.rogues[:] = [rogue for rogue in arena.rogues if not rogue.secured][-24:]
            arena.rogues += [arena.caller(host) for _ in range(8)]

        arena.run(0.25, cycle)
        client = arena.connect(arena.server, transport="quic", wait=False)
        arena.until(lambda: cycle() or client.connected, 0.3)


def test_an_unproved_address_never_gets_more_than_three_times_what_it_sent(transport):
    with Arena(transport, frame=0.25, config=tw.Config(connect_timeout=9.0)) as arena:
        caller = arena.caller()
        arena.run(12)
        assert caller.receive()
        assert caller.bytes_received <= 3 * caller.bytes_sent


def test_no_datagram_of_any_kind_or_size_is_amplified(transport):
    with Arena(transport) as arena:
        strangers = {size: arena.stranger() for size in (1, 9, 27, 40, INIT_SIZE - 1, 1199)}
        for size, stranger in strangers.items():
            for kind in range(256):
                stranger.send(BYTE[kind] + os.urandom(size - 1))
        arena.step()
        for size, stranger in strangers.items():
            assert all(len(answer) < size for answer in stranger.receive())


def test_forged_quic_handshakes_that_reserve_memory_stop_at_the_crowd():
    with Arena("quic", config=PATIENT, frame=0.25) as arena:
        stranger = arena.stranger()
        with memory() as used:
            for _ in range(6):
                for _ in range(10):
                    stranger.send(initial(crypto_offset=500 * KIB))
                arena.step()
        assert used.kept < CROWD * 0.75 * MIB


def test_a_replayed_session_logs_nobody_in_and_delivers_nothing(transport):
    with Arena(transport, config=PATIENT) as arena:
        rogue = arena.rogue()
        rogue.say(wire.messages(3, 0, [b"only once"]))
        arena.step()
        recording = list(rogue.sent)

        def replay():
            for sender in (rogue, arena.stranger()):
                for datagram in recording:
                    sender.send(datagram)
                    arena.step()

        replay()
        assert rogue.peer.connected
        assert rogue.peer.address[1] == rogue.port.address[1]
        rogue.say(wire.goodbye())
        arena.expel(rogue, within=0.2)
        replay()
        arena.run(2.5)
        assert arena.flooded == 1
        assert len(arena.events(arena.server, tw.Connected)) == 2


class Fumbler(wire.Rogue):
    """Its last handshake message has a good key, which the server must work on, and a bad end."""

    def finish(self, noise):
        return super().finish(noise)[:-16] + bytes(16)


def test_a_handshake_cannot_be_made_to_compute_again_and_again():
    with Arena("rudp") as arena:
        rogue = arena.caller(kind=Fumbler)
        arena.step()
        rogue.pump()
        for _ in range(200):
            rogue.send(rogue.sent[1])
        arena.step()
        assert 0 < arena.server.stats.refused["forged"] <= 20


def test_a_caller_of_another_version_is_told_which_there_is():
    with Arena("rudp") as arena:
        stranger = arena.stranger()
        stranger.send((BYTE[protection.INIT] + b"caller\2\xfe\xff").ljust(INIT_SIZE, b"\0"))
        arena.step()
        assert stranger.receive() == [BYTE[protection.REFUSE] + b"caller\1\1"]


@pytest.fixture
def impostor():
    """`impostor(transport, answer)` answers a client's datagrams, and returns why it failed."""

    def run(transport, answer):
        with World(transport, frame=0.05) as world:
            host = world.net.host()
            fake = wire.Stranger(host, (), 7777)
            client = world.connect((host.ip, 7777), trust=tw.Trust.ANY, wait=False, config=PATIENT)

            def failed():
                for datagram, source, _ in fake.port.receive(64):
                    fake.server = source
                    fake.send(answer(datagram))
                return world.events(client, tw.ConnectFailed)

            return world.until(failed, 3)[0].reason

    return run


def test_a_server_of_another_version_is_reported_as_such(impostor):
    reason = impostor("rudp", lambda init: BYTE[protection.REFUSE] + init[1:7] + b"\1\xfe")
    assert reason is tw.Reason.VERSION_MISMATCH


def test_endless_cookies_do_not_make_a_client_flood(impostor):
    asked = []

    def answer(init):
        asked.append(init)
        return BYTE[protection.COOKIE] + init[1:7] + os.urandom(COOKIE_SIZE)

    assert impostor("rudp", answer) is tw.Reason.UNREACHABLE
    assert len(asked) < 16


@pytest.mark.parametrize("size", [1100, 1150, 2000])
def test_a_retry_with_a_huge_token_only_fails_the_attempt(impostor, size):
    def answer(datagram):
        header = pull_quic_header(Buffer(data=datagram), host_cid_length=8)
        return encode_quic_retry(
            version=1,
            source_cid=os.urandom(8),
            destination_cid=header.source_cid,
            original_destination_cid=header.destination_cid,
            retry_token=bytes(size),
        )

    assert impostor("quic", answer) is tw.Reason.UNREACHABLE
