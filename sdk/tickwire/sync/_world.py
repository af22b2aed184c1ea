"""The host's world."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, final

from tickwire import _checks as checks
from tickwire._api.endpoint import ServerBase
from tickwire._api.peer import Peer, remote_of
from tickwire._api.session import SessionBase
from tickwire._engine.broadcast import broadcast_encoded
from tickwire._engine.remote import Remote
from tickwire._errors import UnknownMessage, UsageError
from tickwire._schema.entities import INPUTS, MESSAGES
from tickwire.sync import _findings
from tickwire.sync._audience import Audience
from tickwire.sync._frames import PARTIAL
from tickwire.sync._mirror import Snapshot
from tickwire.sync._replica import Replica
from tickwire.sync._rewinding import Rewinder, Rewound
from tickwire.sync._rows import NOBODY
from tickwire.sync._sheets import Tracked
from tickwire.sync._store import Store
from tickwire.sync._types import EntityTypes
from tickwire_transports import RELIABLE, Message

T = TypeVar("T")

_ERA_BITS = 32  # each host of a session counts its ticks and ids in a range of its own
_CATCH_UP = 0.25  # seconds of missed ticks that are still run
_EARLY = 1e-6  # so that rounding never costs a poll


@final
class World:
    """The game's entities, on the server or host. It keeps each player's `Replica` up to date.

    Change the entities in place. A *commit* takes a snapshot of them all, and sends each player
    what has changed in the part that it is shown. `ticks` commits after every tick. Your changes,
    and calls such as `place` and `show`, reach players with the next commit.

    Use it from the thread that polls. No method blocks. An unknown id raises `KeyError`, and
    another endpoint's peer raises `UsageError`.

    Args:
        endpoint: A server, or a session's host. Its schema must have `entities` or an `input`.
        budget: The most bytes a second of state to send to each peer. A peer that would exceed it
            gets fewer commits.
        max_rewind: The most seconds that `seen_by` goes back.
        resume: After a host migration, the new host's own replica. The world goes on from that
            replica's commit, with the same ids and owners. Call `place` and `show` again.

    Attributes:
        complete: False if the world was resumed from a replica that had not been shown everything.
            What was hidden is then missing, or has its default value.

    Raises:
        ConfigError: An argument is invalid.
        UsageError: The endpoint already has a world, or is a session member that is not the host.
    """

    def __init__(
        self,
        endpoint: ServerBase | SessionBase,
        *,
        budget: float | None = None,
        max_rewind: float = 0.25,
        resume: Replica | None = None,
    ) -> None:
        if not isinstance(endpoint, ServerBase | SessionBase):
            raise checks.refusal("A World's endpoint", "a server or a session", endpoint)
        budget = 0.0 if budget is None else checks.positive("budget", budget)
        self._max_rewind = checks.at_least("max_rewind", max_rewind, 0)
        self._core = core = endpoint._core
        if resume is not None and checks.instance("resume", resume, Replica)._core is not core:
            raise UsageError("That replica is another endpoint's. Resume from this session's own.")
        era, in_session = 0, isinstance(endpoint, SessionBase)
        if isinstance(endpoint, SessionBase):
            endpoint._require_host("make a World")
            era = endpoint._member.view.rank
        self.complete = True
        self._types = EntityTypes(core.codec.layout)
        self._store = Store(list(self._types.kinds.values()), in_session)
        self._rewinder = Rewinder(self._types, self._store.history)
        self._by_class: defaultdict[type, dict[int, Any]] = defaultdict(dict)
        self._tick = self._first_tick = self._last_id = era << _ERA_BITS
        self._tick_times: deque[float] = deque(maxlen=_findings.RECENT)
        self._time = 0  # of the last commit, in milliseconds
        self._period = 1 / core.codec.layout.tick_rate
        self._next_tick = core.time()
        self._inputs_read = False
        if resume is not None:
            self._resume(resume._mirror.newest)
        with core.lock:
            if INPUTS in core.readers:
                raise UsageError("This endpoint has a World already. Keep using that one.")
            self._audience = Audience(
                core, self._store, self._types.table, budget, self._max_rewind, in_session
            )
            core.inspectors.append(self._inspect)

    def __repr__(self) -> str:
        return f"<World at tick {self._tick}, {len(self._store.live)} entities>"

    def _inspect(self) -> Iterator[str]:
        has_committed = self._tick > self._first_tick
        return _findings.of_world(self._core, self._audience, has_committed, list(self._tick_times))

    def _resume(self, snapshot: Snapshot) -> None:
        self.complete = snapshot.tick > 0 and not snapshot.flags & PARTIAL
        for key, row in sorted(snapshot.rows().items()):
            unseen = (
                each.form is None or (each.private and not row.exact) for each in row.kind.columns
            )
            if row.kind.cls is None or any(unseen):
                self.complete = False
            if row.kind.cls is not None:
                tracked = self._add(key, row.build())
                tracked.owner, tracked.teleports = row.owner(), row.teleports()
            self._last_id = max(self._last_id, key)

    # Entities.

    def spawn(self, entity: object, *, owner: Peer | None = None, zone: Hashable = None) -> int:
        """Add an entity, and return its id. Ids are never reused.

        Args:
            entity: An instance of one of the schema's `entities`. Go on changing it in place.
            owner: The player who controls it. The owner always sees it, in any zone.
            zone: Any hashable value. Only the players who are shown that zone see the entity. Every
                shown player sees the zone None.

        Raises:
            UnknownMessage: Its class is not one of the schema's entities.
        """
        owner_id, zone = self._seat_of(owner), _zone(zone)
        tracked = self._add(self._last_id + 1, entity)
        tracked.owner, tracked.zone = owner_id, zone
        self._last_id += 1
        return self._last_id

    def despawn(self, id: int) -> None:
        """Remove an entity."""
        del self._by_class[self._tracked(id).sheet.kind.cls][id]
        self._store.remove(id)

    def __getitem__(self, id: int) -> Any:
        return self._tracked(id).entity

    def __contains__(self, id: object) -> bool:
        return id in self._store.live

    def of(self, cls: type[T]) -> Mapping[int, T]:
        """The entities of one type, by id, as a new mapping.

        Raises:
            UnknownMessage: `cls` is not one of the schema's entities.
        """
        return self._by_class[self._types.kind_of(cls).cls].copy()

    def place(self, id: int, zone: Hashable) -> None:
        """Move an entity to a zone. In the zone None, every shown peer sees it."""
        tracked = self._tracked(id)
        if _zone(zone) != tracked.zone:
            tracked.zone = zone
            tracked.touch()

    def give(self, id: int, owner: Peer | None) -> None:
        """Change an entity's owner. The owner sees it in any zone, unrounded, with all fields."""
        tracked = self._tracked(id)
        tracked.owner = self._seat_of(owner)
        tracked.touch()

    def owner_id(self, id: int) -> int | None:
        """The `Peer.id` of an entity's owner, or None if it has no owner.

        The owner may have left. Owners survive a host migration.
        """
        owner = self._tracked(id).owner
        return None if owner == NOBODY else owner

    def teleport(self, id: int) -> None:
        """Make players draw the entity's next change as a jump, instead of blending it."""
        tracked = self._tracked(id)
        tracked.teleports += 1
        tracked.touch()

    def _add(self, key: int, entity: object) -> Tracked:
        if isinstance(entity, type):
            name = entity.__name__
            raise UnknownMessage(f"An entity is an instance, as in {name}(), and not a class.")
        tracked = self._store.add(key, entity, self._types.kind_of(type(entity)))
        self._by_class[type(entity)][key] = entity
        return tracked

    def _tracked(self, id: int) -> Tracked:
        try:
            return self._store.live[id]
        except (KeyError, TypeError):
            advice = "" if isinstance(id, int) else " Pass the id that spawn() returned."
            raise KeyError(f"The world has no entity {checks.shown(id)}.{advice}") from None

    # Peers.

    def show(self, peer: Peer, zones: Iterable[Hashable] = ()) -> None:
        """Start sending the world to `peer`, or change which zones it sees.

        A peer gets nothing until it is shown. It then sees the entities in `zones`, those in the
        zone None, and those that it owns. `zones` replaces the zones of any earlier call.
        """
        remote = self._remote(peer)
        shown: list[object] = list(dict.fromkeys([None, *map(_zone, checks.items("zones", zones))]))
        with self._core.lock:
            self._audience.show(remote, shown)

    def hide(self, peer: Peer) -> None:
        """Empty `peer`'s replica, and send it nothing more until the next `show`."""
        remote = self._remote(peer)
        with self._core.lock:
            if remote.id in self._audience.viewers:
                self._audience.show(remote, [])

    def send(self, message: object, *, to: Peer | Iterable[Peer] | None = None) -> int:
        """Send a message that players receive only once they have the next commit.

        Use it for an event that refers to entities, so that the event never overtakes them. It is
        reliable and ordered. It goes to all shown peers, or to the shown peers in `to`. As in any
        reliable broadcast, a peer whose queue is full is disconnected.

        Returns:
            The number of peers that it was queued for.

        Raises:
            SendError: As `Server.send_reliable` does.
        """
        codec, viewers, tick = self._core.codec, self._audience.viewers, self._tick + 1
        peers = None if to is None else [to] if isinstance(to, Peer) else checks.items("to", to)
        chosen = None if peers is None else dict.fromkeys(self._remote(each).id for each in peers)
        plain = codec.encode(message, RELIABLE, codec.names[RELIABLE], None)

        def recipients() -> list[Remote]:
            found = []
            for seat in viewers if chosen is None else chosen:
                viewer, remote = viewers.get(seat), self._core.remotes.get(seat)
                if viewer is not None and viewer.zones and remote is not None and remote.connected:
                    found.append(remote)
                    viewer.need(tick)
            return found

        encoded = Message(codec.names.index(MESSAGES), plain.data, plain.tag, tick, 0)
        return broadcast_encoded(self._core, recipients, encoded, None)

    def inputs(self) -> Iterator[tuple[Peer, Any]]:
        """Yield `(peer, input)` for this tick.

        A peer usually has one input in a tick, and two while it is catching up. A peer that has
        disconnected, or is not shown, has none.
        """
        self._inputs_read = True
        for viewer in list(self._audience.viewers.values()):
            while (remote := viewer.remote) and viewer.inputs and remote.connected:
                taken = viewer.inputs.take(self._tick)
                if taken is None:
                    break
                if viewer.zones:
                    yield remote.peer, taken.command

    def seen_by(self, peer: Peer) -> Rewound:
        """The world as `peer` was drawing it when it made its current input, for lag compensation.

        It goes back at most `max_rewind` seconds. Before the peer's first input, it is the last
        commit. The result maps ids to read-only copies of entities, and has `of(cls)`. The peer's
        own entities are rewound too, so take the shooter's position from the world itself.
        """
        viewer = self._audience.viewers.get(self._remote(peer).id)
        drawn = None if viewer is None or viewer.inputs is None else viewer.inputs.drawn
        oldest = (self._core.time() - self._max_rewind) * 1000
        time = self._time if drawn is None else max(drawn, oldest)
        return self._rewinder.rewind([] if viewer is None else viewer.recent, time)

    def _remote(self, peer: object) -> Remote:
        return remote_of(peer, self._core, "Use one of this world's endpoint.")

    def _seat_of(self, owner: Peer | None) -> int:
        return NOBODY if owner is None else self._remote(owner).id

    # Time.

    @property
    def tick(self) -> int:
        """The number of the last commit."""
        return self._tick

    def until_tick(self) -> float:
        """The seconds until the next tick is due, or 0. Pass it to `poll`."""
        return max(0.0, self._next_tick - self._core.time())

    def ticks(self) -> Iterator[int]:
        """Yield once for each tick that is due, and commit after each. Run your simulation in it.

        It yields the number that the tick's commit will have. After a stall, it makes up only a
        quarter of a second's ticks. If you do not call `inputs` in a tick, that tick's inputs are
        dropped.

        Raises:
            InvalidMessage: As `commit` does.
        """
        now = self._core.time() + _EARLY
        missed = (now - self._next_tick - max(_CATCH_UP, self._period)) // self._period + 1
        self._next_tick += max(0.0, missed) * self._period
        if self._next_tick <= now:
            self._tick_times.append(now)
        while self._next_tick <= now:
            due = self._next_tick
            self._next_tick += self._period
            self._inputs_read = False
            yield self._tick + 1
            if not self._inputs_read:
                for _ in self.inputs():
                    pass
            self._commit(due, self._next_tick > now)

    def commit(self) -> int:
        """Make the world as it is now the next commit, and return its number. `ticks` calls this.

        Raises:
            InvalidMessage: A field has a value that its type does not allow. The text names the
                entity and the field, and nothing is sent.
        """
        self._commit(self._core.time(), True)
        return self._tick

    def _commit(self, time: float, serve: bool) -> None:
        with self._core.lock:
            milliseconds = max(self._time, round(time * 1000))
            self._store.commit(self._tick + 1, milliseconds)
            self._tick, self._time = self._tick + 1, milliseconds
            self._audience.publish(self._tick, self._time)
            if serve:
                self._audience.serve(self._core.time())


def _zone(zone: object) -> object:
    try:
        hash(zone)
    except TypeError:
        raise checks.refusal("A zone", "hashable, such as a str or a tuple", zone) from None
    return zone
