"""The bytes of docs/sync-protocol.md, and ends that break its rules."""

import itertools
import math
import re
from pathlib import Path
from typing import Annotated

import msgspec
import pytest
from sync_support import Move, Ship, Table, contents, tap
from tools.fuzz.sync import inject

import tickwire as tw
from support import World, check_sentence
from tickwire import sync

PAGE = Path(__file__).parents[2] / "docs" / "sync-protocol.md"


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def inputs(first, *moves):
    encoded = map(msgspec.msgpack.encode, moves)
    return b"\0\0" + number(first) + b"".join(b"\0" + number(len(each)) + each for each in encoded)


def test_the_documented_example_is_what_is_sent():
    class Dot(msgspec.Struct):
        x: Annotated[float, sync.Smooth(step=0.5)]
        tag: str

    with World() as loop:
        table = Table(loop, tw.Schema("dots", entities=[Dot]))
        heard = tap(table.join().client)
        dots = [Dot(1.0, "a"), Dot(0.0, "b")]
        for dot in dots:
            table.world.spawn(dot)
        loop.wait(1 - table.server.time())
        table.world.commit()
        loop.run(0.1)
        dots[0].x, dots[1].tag = -1.0, "bc"
        table.world.commit()
        loop.run(0.1)
    blocks = re.findall(r"```hex\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    documented = [bytes.fromhex(re.sub("#.*", "", block)).hex(" ") for block in blocks]
    assert [data.hex(" ") for _, data in heard] == documented[:2]


def test_a_flood_of_inputs_earns_one_a_tick(world):
    table = Table(world)
    cheat = table.join()
    applied, numbers = [], itertools.count(1, 50)
    table.on_tick = lambda: applied.append(len(list(table.world.inputs())))
    table.run(0.1)
    table.run(
        2, lambda: inject(cheat.client.server, "sync.inputs", inputs(next(numbers), *[{}] * 50))
    )
    assert 55 < sum(applied) <= len(applied)
    assert max(applied) <= 2
    assert cheat.peer.connected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "cut short"),
        (b"\xff" * 40, "too long"),
        (number(10**6) + b"\0", "never sent"),
        (inputs(1, Move(2)), "dx"),
        (inputs(1, Move(aim=math.nan)), "finite"),
        (inputs(1, {"pad": bytes(2000)}), "too large"),
        (inputs(1, *[{}] * 200), "too many"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_client_that_sends_nonsense_is_disconnected(data, cause):
    with World() as loop:
        table = Table(loop)
        rogue, honest = table.join(), table.join()
        table.run(0.3)
        inject(rogue.client.server, "sync.inputs", data)
        key = table.world.spawn(Ship())
        table.run(0.2)
        (gone,) = loop.events(table.server, tw.Disconnected)
        assert (gone.peer, gone.reason) == (rogue.peer, tw.Reason.PROTOCOL_ERROR)
        assert cause in gone.detail
        assert honest.replica[key] == Ship()


GOOD = b"\x09\x04\x03"  # entity 1 gains a point of health
NEXT = b"\0\x02\x01\0" + GOOD


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (NEXT + b"\x11\x01", "base lacks"),
        (NEXT + b"\x12\x09\0", "unknown type"),
        (NEXT + b"\x09\x40\x01", "entity lacks"),
        (NEXT + b"\x12\x01\x04\x02", r"Ship.*\$\.hp"),
        (NEXT + b"\x12\0\x01\x01\0\0", "keeps more"),
        (NEXT + b"\x12\0\0", r"Chest.*\$\.name"),
        (NEXT + b"\x09\x01\0abc", "cut short"),
        (
            NEXT + b"".join(number(key << 3 | 2) + b"\x01\0" for key in range(2, 9000)),
            "total_buffer",
        ),
        (NEXT + b"\x0d", "record of an unknown kind"),
        (b"\x41\0\x01\x01", "unknown kind"),
        (b"\x80\0\x41\x01", "too large"),
        (b"\x40\0" + b"\x01" * 1025, "too large"),
        (b"\x40\0\x11", "outside its frame"),
        (b"\x40\0" + NEXT + b"\x11\x01\x01", "base lacks"),
        (b"\0\x02\0\x7f\x01\xc1", "table"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_frame_ends_the_connection_and_changes_nothing(frame, cause):
    small = dict.fromkeys(["send_buffer", "receive_buffer", "total_buffer"], 1 << 20)
    with World() as loop:
        table = Table(loop)
        player = table.join(connect={"config": tw.Config(max_message_size=1 << 16, **small)})
        table.world.spawn(Ship())
        table.world.commit()
        loop.run(0.1)
        inject(player.peer, "sync.frames", frame)
        gone = loop.expect(player.client, tw.Disconnected)
        assert gone.reason is tw.Reason.PROTOCOL_ERROR
        assert re.search(cause, gone.detail)
        check_sentence(gone.detail)
        assert (player.replica.tick, contents(player.replica)) == (1, {1: Ship()})
