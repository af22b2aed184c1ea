"""numpy's and pygame's values, and a game's own classes, in messages."""

import dataclasses
import subprocess
import sys
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt
import pytest
from pygame import Color, FRect, Rect, Vector2, Vector3

import tickwire as tw


class Sprite(msgspec.Struct):
    position: Vector2
    heading: Vector3 | None
    box: Rect
    hitbox: FRect
    tints: list[Color]


@dataclasses.dataclass
class Unit:
    id: int
    speed: float
    alive: bool
    goal: tuple[float, float]
    extra: Any = None


class Terrain(msgspec.Struct):
    heights: npt.NDArray[np.generic]


class Odds(msgspec.Struct):
    chance: Fraction
    table: dict[Fraction, str] = {}


def fraction(wire=tuple[int, int]):
    return tw.Converter(Fraction, wire, Fraction.as_integer_ratio, lambda pair: Fraction(*pair))


GAME = tw.Schema(
    "caves",
    messages=[Sprite, tw.MessageType(Unit, key="id"), Terrain, tw.MessageType(Odds)],
    converters=[fraction()],
)


def test_pygames_types_arrive_as_themselves(world):
    server, client, _ = world.pair(GAME)
    sent = Sprite(
        Vector2(1.5, 2), Vector3(1, 2, 3), Rect(1, 2, 3, 4), FRect(0.5, 1, 2, 3), [Color("red")]
    )
    server.send(sent)
    server.send(Sprite((1.5, 2), None, (1, 2, 3, 4), sent.hitbox, [(255, 0, 0)]))
    first, second = world.receive(client, 2)
    assert repr(first) == repr(sent)
    assert repr(second) == repr(msgspec.structs.replace(sent, heading=None))


def test_numpy_scalars_and_vectors_fill_ordinary_fields(world):
    server, client, _ = world.pair(GAME)
    speeds = np.array([1, 2], np.float32) / 2
    extra = {np.uint8(1): [np.float64(2), np.longdouble(3), Rect(1, 2, 3, 4)]}
    unit = Unit(speeds.argmax(), speeds[0], speeds.any(), Vector2(3, 4), extra)
    server.send_reliable_sequenced(unit)
    expected = Unit(1, 0.5, True, (3.0, 4.0), {1: [2.0, 3.0, [1, 2, 3, 4]]})
    assert repr(world.receive(client, 1)) == repr([expected])
    with pytest.raises(tw.InvalidMessage, match=r"Unit.*speed"):
        server.send(dataclasses.replace(unit, speed=speeds))


def test_plain_values_take_them_too(world):
    server, client, _ = world.pair(tw.Schema("plain", converters=[fraction()]))
    client.send({np.int64(1): (Vector2(1, 2), np.True_), Fraction(1, 2): Color(1, 2, 3)})
    assert repr(world.receive(server, 1)) == repr([{1: [[1.0, 2.0], True], (1, 2): [1, 2, 3, 255]}])
    for value in (np.zeros(2), np.timedelta64(1, "s"), np.complex64(1)):
        with pytest.raises(tw.InvalidMessage, match="is not a plain value"):
            client.send([value])


def test_arrays_keep_their_dtype_shape_and_items_and_are_writable(world):
    server, client, _ = world.pair(GAME)
    grid = np.arange(24).reshape(2, 3, 4)
    sent = [grid.astype(code) for code in "?bhiqBHIQefdFD"]
    sent += [grid.T, grid[:, ::2], grid.astype(">i4"), np.zeros((0, 3)), np.array(7)]
    for array in sent:
        server.send(Terrain(array))
    for array, arrived in zip(sent, world.receive(client, len(sent)), strict=True):
        np.testing.assert_array_equal(arrived.heights, array)
        assert arrived.heights.shape == array.shape
        assert arrived.heights.dtype == array.dtype.newbyteorder("=")
        assert arrived.heights.flags.writeable


@pytest.mark.parametrize(
    ("message", "field"),
    [
        (Terrain(["O", [1], bytes(8)]), "heights"),
        (Terrain(["f4", [3], bytes(8)]), "heights"),
        (Terrain(["u1", [-1], bytes(8)]), "heights"),
        (Terrain(["u1", [2**40, 0], b""]), "heights"),
        (Terrain(["u1", [1] * 33, b"x"]), "heights"),
        (Odds((1, 0)), "chance"),
        (Odds((1, "2")), "chance"),
        (Sprite((1, 2, 3), None, Rect(0, 0, 0, 0), FRect(0, 0, 0, 0), []), "position"),
        (Sprite((1, 2), None, (2**31, 0, 0, 0), FRect(0, 0, 0, 0), []), "box"),
        (Sprite((1, 2), None, Rect(0, 0, 0, 0), FRect(0, 0, 0, 0), ["red"]), "tints"),
    ],
)
def test_a_bad_wire_value_is_refused_by_a_checked_sender_and_by_the_receiver(world, message, field):
    server, client, _ = world.pair(GAME)
    with pytest.raises(tw.InvalidMessage, match=rf"\$\.{field}"):
        server.send(message)
    client.send(message)
    event = world.expect(server, tw.Disconnected)
    assert event.reason is tw.Reason.PROTOCOL_ERROR
    assert f"$.{field}" in event.detail


def test_an_array_of_objects_is_never_sent(world):
    _, client, _ = world.pair(GAME)
    with pytest.raises(tw.InvalidMessage, match=r"numbers.*heights"):
        client.send(Terrain(np.array([print])))


def test_a_converter_carries_a_games_own_class(world):
    server, client, _ = world.pair(GAME)
    server.send(Odds(Fraction(1, 3), {Fraction(1, 2): "even"}))
    assert world.receive(client, 1) == [Odds(Fraction(1, 3), {Fraction(1, 2): "even"})]


def test_the_wire_type_is_part_of_the_fingerprint():
    schemas = [
        tw.Schema("caves", messages=[Odds], converters=[fraction(wire)])
        for wire in (tuple[int, int], tuple[int, int], list[int])
    ]
    assert schemas[0].fingerprint == schemas[1].fingerprint != schemas[2].fingerprint


def test_a_converter_that_cannot_work_is_refused():
    for cause, make in {
        "Odds.chance.*Converter": lambda: tw.Schema("x", messages=[Odds]),
        "2 for Fraction": lambda: tw.Schema("x", converters=[fraction(), fraction()]),
        "complex": lambda: tw.Schema("x", messages=[Odds], converters=[fraction(complex)]),
        "never run": lambda: tw.Converter(Unit, int, id, id),
        "a class": lambda: tw.Converter("Fraction", int, id, id),
        "a function": lambda: tw.Converter(Fraction, int, id, None),
    }.items():
        with pytest.raises(tw.ConfigError, match=cause):
            make()


@pytest.mark.once
def test_neither_library_is_imported_for_a_game_that_has_not():
    program = """
import sys, tickwire as tw
with tw.listen("127.0.0.1:0") as server:
    try:
        server.send([object()])
    except tw.InvalidMessage:
        print({"numpy", "pygame"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
