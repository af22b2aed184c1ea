"""Entities in a schema: its checks, its fingerprint, and mixed versions."""

from typing import Annotated

import pytest
from msgspec import Struct, defstruct
from sync_support import Boom, Move, Table

import tickwire as tw
from tickwire import sync


def ship(*fields):
    return defstruct("Ship", list(fields))


class Secretive(Struct):
    pin: Annotated[int, sync.OwnerOnly] = 0


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (("a", Annotated[str, sync.Smooth()], ""), "must be a float"),
        (("a", Annotated[int, sync.Smooth(step=2)], 0), "has a step"),
        (("a", Annotated[float, sync.Smooth], 0.0), "brackets"),
        (("a", Annotated[int, sync.OwnerOnly]), "default"),
        (("a", Annotated[int, sync.OwnerOnly] | None, None), "no effect"),
        (("a", list[Secretive], []), r"Secretive\.pin"),
        (("a", complex, 0), "cannot be encoded"),
    ],
)
def test_a_field_that_cannot_work_is_refused(field, text):
    with pytest.raises(tw.ConfigError, match=text):
        tw.Schema("game", entities=[ship(field)])


@pytest.mark.parametrize(
    "options",
    [
        {"entities": [int]},
        {"entities": [ship(), ship()]},
        {"input": Move()},
        {"tick_rate": 0},
        {"tick_rate": 1e6},
        {"input": Move, "channels": [tw.Channel("sync.views", tw.Delivery.RELIABLE)]},
    ],
)
def test_a_setting_that_cannot_work_is_refused(options):
    with pytest.raises(tw.ConfigError):
        tw.Schema("game", **options)


def test_all_that_the_ends_must_agree_on_is_in_the_fingerprint():
    marks = [None, sync.OwnerOnly, sync.Smooth(), sync.Smooth(step=1), sync.Smooth(wrap=1)]
    options = [{"entities": [ship(("x", Annotated[float, mark], 0.0))]} for mark in marks]
    options += [{}, {"input": Move}, {"entities": [Move]}, {"input": Move, "tick_rate": 60}]
    assert len({tw.Schema("game", **each).fingerprint for each in options}) == len(options)
    one, other = (tw.Schema("game", entities=each) for each in ([Move, Boom], [Boom, Move]))
    assert one.fingerprint == other.fingerprint


X = ("x", Annotated[float, sync.Smooth(step=0.5)], 0.0)
OLD_SHIP, NEW_SHIP = ship(("gone", str, "old"), X), ship(X, ("added", list[int], []))
PET = defstruct("Pet", [("name", str, ""), ("speed", float, 0.0)])
NEW_MOVE = defstruct("Move", [("jump", bool, False)])
OLD_MOVE = defstruct("Move", [("duck", bool, False)])
OLD = tw.Schema("game", 1, entities=[OLD_SHIP], input=OLD_MOVE, oldest=1)
NEW = tw.Schema("game", 2, entities=[PET, NEW_SHIP], input=NEW_MOVE, oldest=1)


def test_an_old_client_leaves_out_what_it_lacks(world):
    table = Table(world, NEW)
    old, new = table.join(schema=OLD), table.join()
    pet = table.world.spawn(PET("Rex"), owner=old.peer)
    key = table.world.spawn(NEW_SHIP(1.0, [1]), owner=old.peer)
    table.run(0.2)
    table.world[pet].speed, table.world[key].x = 0.3, 2.5
    table.world[key].added.append(2)
    moves = []
    table.on_tick = lambda: moves.extend(move for _, move in table.world.inputs())
    assert old.replica.input(OLD_MOVE(True))
    table.run(0.3)
    assert (old.replica.get(pet), old.replica.mine) == (None, key)
    assert old.replica.smooth(OLD_SHIP) == old.replica.of(OLD_SHIP) == {key: OLD_SHIP("old", 2.5)}
    assert (new.replica[pet], new.replica[key]) == (PET("Rex", 0.3), NEW_SHIP(2.5, [1, 2]))
    assert moves == [NEW_MOVE(False)]


def test_a_new_client_takes_defaults_from_an_old_server(world):
    table = Table(world, OLD)
    player = table.join(schema=NEW)
    key = table.world.spawn(OLD_SHIP("something", 1.5))
    table.run(0.2)
    assert (player.replica[key], player.replica.of(PET)) == (NEW_SHIP(1.5, []), {})


def test_a_version_from_before_any_entities_still_plays(world):
    table = Table(world, tw.Schema("game", 2, messages=[Boom], entities=[PET], oldest=1))
    pair = world.join(table.server, schema=tw.Schema("game", messages=[Boom], oldest=1))
    table.world.show(pair.peer)
    table.world.spawn(PET())
    assert table.world.send(Boom(1)) == 0
    table.run(0.2)
    world.check_talks(pair)


@pytest.mark.parametrize(
    "change",
    [
        {"entities": [ship(("x", Annotated[float, sync.Smooth(step=1)], 0.0))]},
        {"entities": [ship(("required", int), X)]},
        {"tick_rate": 60},
        {"input": None},
    ],
)
def test_any_other_change_is_refused_in_the_handshake(world, change):
    options = {"entities": [OLD_SHIP], "input": OLD_MOVE, "oldest": 1} | change
    error = world.refusal(world.listen(schema=OLD), schema=tw.Schema("game", 2, **options))
    assert error.reason is tw.Reason.SCHEMA_MISMATCH
