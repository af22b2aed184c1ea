"""RUDP's handshake with a client or a server that does not follow it."""

import os

import tickwire as tw
from proving_ground import Arena, impostor, wire
from tickwire_transports import packet_kinds
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, INIT_SIZE
from tickwire_transports.wire import BYTE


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
        stranger.send((BYTE[packet_kinds.INIT] + b"caller\2\xfe\xff").ljust(INIT_SIZE, b"\0"))
        arena.step()
        assert stranger.receive() == [BYTE[packet_kinds.REFUSE] + b"caller\1\1"]


def test_a_server_of_another_version_is_reported_as_such():
    reason = impostor("rudp", lambda init: BYTE[packet_kinds.REFUSE] + init[1:7] + b"\1\xfe")
    assert reason is tw.Reason.VERSION_MISMATCH


def test_endless_cookies_do_not_make_a_client_flood():
    asked = []

    def answer(init):
        asked.append(init)
        return BYTE[packet_kinds.COOKIE] + init[1:7] + os.urandom(COOKIE_SIZE)

    assert impostor("rudp", answer) is tw.Reason.UNREACHABLE
    assert len(asked) < 16
