"""A replica's commits: frames become snapshots, and the newest is applied to the game's objects.

A frame is read and checked whole before any object changes, so the objects always show one commit.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from tickwire._api.events import Despawned, Spawned, Synced
from tickwire._engine.event_factory import Handle
from tickwire._schema.codec import Invalid
from tickwire.sync._deltas import Patcher, too_large
from tickwire.sync._frames import HAS_INPUT, HAS_OWNED, HAS_QUIET, HIDDEN
from tickwire.sync._numbers import COUNTER_BITS, Reader
from tickwire.sync._rows import Kind, Row
from tickwire.sync._types import EntityTypes

_MAX_HISTORY = 128
_HISTORY_MEMORY = 32 << 20
_SLOT_COST = 40  # about what a dict takes for each item


@dataclass(eq=False, slots=True)
class Snapshot:
    """One commit, as this peer sees it. Times are the host's, in milliseconds."""

    tick: int = 0
    time: int = 0
    quiet: int = 0  # the snapshot before it still held at this time
    flags: int = HIDDEN
    last_input: int = 0
    kinds: list[Kind] = field(default_factory=list)
    public: dict[int, Row] = field(default_factory=dict)
    owned: dict[int, Row] = field(default_factory=dict)
    changed: list[int] = field(default_factory=list)  # since the snapshot before it
    size: int = 0  # about the memory of its rows
    cost: int = 0  # and of what it shares with no earlier snapshot

    def row(self, entity_id: int) -> Row | None:
        """None too if this version lacks its type."""
        row = self.owned.get(entity_id) or self.public.get(entity_id)
        return None if row is None or row.kind.cls is None else row

    def rows(self) -> dict[int, Row]:
        return self.public | self.owned


class Mirror:
    """`limit` is the most memory that one snapshot may take."""

    def __init__(self, types: EntityTypes, limit: int) -> None:
        self.entities: dict[int, Any] = {}
        self.by_class: defaultdict[type, dict[int, Any]] = defaultdict(dict)
        self.newest = Snapshot()
        self.history: deque[Snapshot] = deque()  # from the present host, oldest first
        self.mine: int | None = None
        self.seen = 0  # the highest tick of the present host's frames, applied or not
        self._types = types
        self._limit = limit
        self._memory = 0

    def forget_host(self) -> None:
        """The objects stay as they are, until the next host's first view."""
        self.history.clear()
        self.seen = self._memory = 0

    def handle_frame(self, data: bytes, events: list[Handle]) -> bool:
        """Apply the frame if it is new. Returns False if its base is missing. Raises `Invalid`."""
        reader = Reader(data)
        flags, tick, age = reader.varint(7), reader.varint(COUNTER_BITS), reader.varint()
        if self.history and tick <= self.newest.tick:
            return True
        since: list[int] = []  # the ids that have changed since the base
        base = self._find_base(tick - age, since) if age else Snapshot()
        if base is not None:
            snapshot, touched = self._read(reader, flags, tick, base, not age)
            self._apply(snapshot, touched + (since if age else list(self.entities)), events)
        self.seen = max(self.seen, tick)
        return base is not None

    def _find_base(self, tick: int, since: list[int]) -> Snapshot | None:
        for snapshot in reversed(self.history):
            if snapshot.tick <= tick:
                return snapshot if snapshot.tick == tick else None
            since += snapshot.changed
        return None

    def _read(
        self, reader: Reader, flags: int, tick: int, base: Snapshot, whole: bool
    ) -> tuple[Snapshot, list[int]]:
        time = base.time + reader.varint(COUNTER_BITS)
        if self.history and time < self.newest.time:
            raise Invalid("A frame's time is before that of an earlier one.")
        last_input = base.last_input + (reader.varint(COUNTER_BITS) if flags & HAS_INPUT else 0)
        quiet = time - reader.varint(COUNTER_BITS) if flags & HAS_QUIET else 0
        kinds = self._types.read_table(reader.take(reader.varint())) if whole else base.kinds
        patcher = Patcher(kinds, self._limit)
        own_records = reader.take(reader.varint()) if flags & HAS_OWNED else b""
        owned = patcher.apply(Reader(own_records), base.owned, True)
        public = patcher.apply(reader, base.public, False)
        snapshot = Snapshot(tick, time, quiet, flags, last_input, kinds, public, owned)
        snapshot.size = base.size + patcher.growth
        if snapshot.size > self._limit:
            raise too_large(self._limit)
        snapshot.cost = 0 if whole and not self.history else patcher.spent
        if patcher.touched:
            snapshot.cost += _SLOT_COST * (len(public) + len(owned) + len(patcher.touched))
        return snapshot, patcher.touched

    def _apply(self, snapshot: Snapshot, candidates: list[int], events: list[Handle]) -> None:
        before = self.newest
        gone: list[int] = []
        updates: list[tuple[Row, Any, dict[str, object]]] = []
        new: dict[int, Any] = {}
        for key in dict.fromkeys(candidates):
            old, row = before.row(key), snapshot.row(key)
            if old is row or (old is not None and row is not None and row.equals(old)):
                continue
            snapshot.changed.append(key)
            stays = old is not None and row is not None and row.kind.cls is old.kind.cls
            if old is not None and not stays:
                gone.append(key)
            if row is None:
                continue
            try:
                if not stays:
                    new[key] = row.build()
                    continue
                updates.append((row, self.entities[key], row.values_unlike(old)))
                if row.kind.declared.checks_itself:
                    row.shared()
            except Exception as error:  # the game's own __post_init__ may raise anything
                name = row.kind.declared.name
                raise Invalid(f"The {name} entity is invalid: {str(error)[:300]}.") from None

        for key in gone:
            entity = self.entities.pop(key)
            del self.by_class[type(entity)][key]
            events.append(Despawned(key, entity))
        for row, entity, values in updates:
            row.kind.declared.update(entity, values)
        for key in sorted(new):
            entity = self.entities[key] = self.by_class[type(new[key])][key] = new[key]
            events.append(Spawned(key, entity))
        if not snapshot.flags & HIDDEN and (before.flags & HIDDEN or not self.history):
            events.append(Synced(snapshot.tick))
        if snapshot.owned is not before.owned:
            self.mine = min((key for key in snapshot.owned if key in self.entities), default=None)
        self._remember(snapshot)

    def _remember(self, snapshot: Snapshot) -> None:
        """Any base may be forgotten: the host then falls back on the newest, or on a whole view."""
        history = self.history
        self.newest = snapshot
        history.append(snapshot)
        self._memory += snapshot.cost
        while len(history) > _MAX_HISTORY or (self._memory > _HISTORY_MEMORY and len(history) > 2):
            self._memory -= history.popleft().cost
