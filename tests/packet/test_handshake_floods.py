"""Strangers who have not logged in, and may not even be at the address that they claim."""

import os

import tickwire as tw
from proving_ground import CROWD, PATIENT, Arena, initial, memory, wire
from support import KIB
from tickwire_transports import packet_kinds
from tickwire_transports.handshake_limiter import MAX_PENDING_PER_ADDRESS
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, INIT_SIZE, write_init
from tickwire_transports.wire import BYTE


def first_packet(transport, proof=b""):
    return initial(proof) if transport == "quic" else write_init(os.urandom(6), proof, b"\t" * 32)


def asks_for_proof(datagram):
    return datagram[0] == packet_kinds.COOKIE or datagram[0] & 0xF0 == 0xF0


def check_turned_away(stranger, transport):
    """RUDP answers a bad proof by asking for a new one. QUIC drops a packet with a bad token."""
    answers = {asks_for_proof(answer) for answer in stranger.receive()}
    assert answers == {"rudp": {True}, "quic": set()}[transport]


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
            check_turned_away(stranger, transport)


def test_a_proof_of_address_is_no_good_from_another_address(transport):
    with Arena(transport) as arena:
        crowd(arena)
        owner, thief = arena.caller(), arena.stranger()
        arena.step()
        owner.send = thief.send
        owner.pump()
        arena.step()
        assert thief.sent
        check_turned_away(thief, transport)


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
        answers = [
            (len(answer), size) for size, each in strangers.items() for answer in each.receive()
        ]
        assert answers, "some of them must draw a reset"
        assert all(answered < size for answered, size in answers)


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
