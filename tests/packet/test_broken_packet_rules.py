"""A peer that holds real keys misuses acks, challenges and packet numbers."""

import pytest

import tickwire as tw
from proving_ground import HUGE, PING, Arena, memory
from support import KIB
from tickwire_transports import frames
from tickwire_transports.packet.protection import FIRST_NUMBER
from tickwire_transports.packet_kinds import DATA, HAS_ACKS
from tickwire_transports.wire import BYTE, varint


def acks(*numbers):
    return BYTE[len(numbers) // 2] + b"".join(map(varint, (0, *numbers)))


@pytest.mark.parametrize(
    "block",
    [acks(FIRST_NUMBER + 5000, 0), acks(HUGE, HUGE), acks(5, 6), acks(5, 0, HUGE, 0), b"\xff\0"],
    ids=["ahead", "everything", "before the first", "a huge gap", "cut short"],
)
def test_acknowledging_what_was_not_sent_ends_the_connection(arena, block):
    rogue = arena.rogue()
    rogue.say(block, DATA | HAS_ACKS)
    assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


def test_a_packet_of_challenges_draws_one_answer(arena):
    rogue = arena.secured()
    before, bodies = arena.server.stats.packets_sent, []
    rogue.acknowledges = bodies.append
    rogue.say((BYTE[frames.PATH_CHALLENGE] + bytes(8)) * 900)
    arena.step()
    assert arena.server.stats.packets_sent - before < 10
    assert arena.until(lambda: rogue.close_reason, 0.2).reason is tw.Reason.PROTOCOL_ERROR
    assert bodies.count(BYTE[frames.PATH_RESPONSE] + bytes(8)) == 1


def test_scattered_packet_numbers_and_ack_ranges_take_bounded_memory(arena):
    rogue = arena.rogue()
    ranges = acks(FIRST_NUMBER, 0, *[2, 0] * 254)
    with memory() as used:
        for count in range(2000):
            rogue.sealer.number += 2
            rogue.say(*((PING, DATA) if count % 50 else (ranges, DATA | HAS_ACKS)))
            if count % 200 == 0:
                arena.step()
        arena.step()
    assert used.kept < 100 * KIB
    assert rogue.peer.connected


def test_a_peer_that_talks_and_never_acknowledges_is_given_up_on(transport):
    config = tw.Config(retry=tw.RetryPolicy(0.1, 0.2, 5))
    with Arena(transport, config=config) as arena:
        rogue = arena.rogue()
        rogue.acknowledges = lambda body: False
        rogue.peer.send_reliable(b"anyone there?")
        assert arena.expel(rogue, 1.3, lambda: rogue.say(PING)) is tw.Reason.MAX_RETRIES
