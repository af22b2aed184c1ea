"""A player's copy of the world."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar, final

from tickwire import _checks as checks
from tickwire._api.endpoint import ClientBase
from tickwire._api.session import SessionBase
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire._errors import UsageError
from tickwire._schema.entities import FRAMES, MESSAGES, VIEWS
from tickwire.sync import _findings
from tickwire.sync._downlink import Downlink
from tickwire.sync._frames import HIDDEN
from tickwire.sync._inputs import InputForm
from tickwire.sync._mirror import Mirror
from tickwire.sync._prediction import Prediction
from tickwire.sync._timeline import Stretch, surround
from tickwire.sync._types import EntityTypes
from tickwire_transports import Connection, Message

T = TypeVar("T")

_Handler = Callable[[Downlink, Message, list[Handle]], None]


@final
class Replica:
    """A player's copy of the part of the host's `World` that it is shown.

    It changes only inside the endpoint's `poll`, and afterwards always equals one whole commit of
    the host's. Its entities are updated in place. Read them, but do not change them. Use it from
    the thread that polls. No method blocks.

    Args:
        endpoint: A client or a session. Its schema must have `entities` or an `input`.
        predict: Turns on client-side prediction. It takes an entity and an input, and must change
            the entity just as the host will. `smooth` then draws `mine` without waiting for the
            host. It is called many times for each input, so it should have no other effects.
        delay: How many seconds behind the newest commit `smooth` draws. None adapts that to the
            path's jitter and loss.

    Raises:
        ConfigError: An argument is invalid.
        UsageError: The endpoint already has a replica.
    """

    def __init__(
        self,
        endpoint: ClientBase | SessionBase,
        *,
        predict: Callable[[Any, Any], object] | None = None,
        delay: float | None = None,
    ) -> None:
        if not isinstance(endpoint, ClientBase | SessionBase):
            raise checks.refusal("A Replica's endpoint", "a client or a session", endpoint)
        if predict is not None and not callable(predict):
            raise checks.refusal("predict", "a function", predict)
        self._delay = None if delay is None else checks.at_least("delay", delay, 0)
        self._core = core = endpoint._core
        self._session = endpoint._member.view if isinstance(endpoint, SessionBase) else None
        self._types = EntityTypes(core.codec.layout)
        self._form = InputForm(core.codec.layout)
        self._mirror = Mirror(self._types, core.config.total_buffer)
        self._prediction = None if predict is None else Prediction(predict)
        self._downlink: Downlink | None = None
        self._stretches: dict[type, Stretch] = {}
        with core.lock:
            if FRAMES in core.readers:
                raise UsageError("This endpoint has a Replica already. Keep using that one.")
            core.claim(FRAMES, partial(self._read, Downlink.handle_frame))
            core.claim(VIEWS, partial(self._read, Downlink.handle_part))
            core.claim(MESSAGES, partial(self._read, Downlink.handle_message))
            core.inspectors.append(partial(_findings.of_replica, core, self._mirror))

    def __repr__(self) -> str:
        return f"<Replica at tick {self.tick}, {len(self._mirror.entities)} entities>"

    def __getitem__(self, id: int) -> Any:
        """The entity. Raises KeyError if it is absent or hidden."""
        try:
            return self._mirror.entities[id]
        except KeyError:
            raise KeyError(
                f"The replica has no entity {checks.shown(id)}. Use get() for one that may be "
                "absent, as `mine` is until the world has arrived."
            ) from None

    def __contains__(self, id: object) -> bool:
        return id in self._mirror.entities

    def get(self, id: int | None) -> Any:
        """The entity, or None if it is absent or hidden."""
        return None if id is None else self._mirror.entities.get(id)

    def of(self, cls: type[T]) -> Mapping[int, T]:
        """The entities of one type, by id, as a new mapping. To draw them, use `smooth`.

        Raises:
            UnknownMessage: `cls` is not one of the schema's entities.
        """
        return self._mirror.by_class[self._types.kind_of(cls).cls].copy()

    @property
    def tick(self) -> int:
        """The number of the host's commit that the replica holds, or 0 before the first."""
        return self._mirror.newest.tick

    @property
    def mine(self) -> int | None:
        """The id of the oldest entity that this player owns, or None if it owns none."""
        return self._mirror.mine

    def smooth(self, cls: type[T]) -> Mapping[int, T]:
        """The entities of one type, by id, as they should be drawn now. Do not change them.

        `Smooth` fields are interpolated between the two commits around the time that is being
        drawn. Other fields come from the earlier of the two. Nothing is extrapolated. With
        `predict`, the entity `mine` is predicted instead.

        Raises:
            UnknownMessage: `cls` is not one of the schema's entities.
        """
        self._types.kind_of(cls)
        mirror, downlink, now = self._mirror, self._downlink, self._core.time()
        start, end, fraction = mirror.newest, mirror.newest, 0.0
        if downlink is not None and mirror.history:
            start, end, fraction = surround(mirror.history, downlink.clock.read(now))
        stretch = self._stretches.get(cls)
        if stretch is None or stretch.ends != (start, end):
            stretch = self._stretches[cls] = Stretch(cls, start, end)
        drawn = stretch.draw(fraction)
        prediction = self._predicted(now)
        if prediction is not None and type(self.get(mirror.mine)) is cls:
            assert downlink is not None
            assert mirror.mine is not None
            drawn[mirror.mine] = prediction.draw(downlink.uplink.fraction(now))
        return drawn

    def input(self, command: object, *, catch_up: bool = False) -> bool:
        """Offer the player's current input. Call it every frame: a tick with no call has no input.

        Each tick takes one input and sends it to the host. The calls between ticks are ignored.

        Args:
            command: An instance of the schema's `input`.
            catch_up: Set it if your frames may be slower than the ticks. Ticks that were missed, up
                to a quarter of a second's worth, then take an input each. So call it until it
                returns False.

        Returns:
            True if a tick took the input. Keep offering a button press until then. It is always
            False before `Synced`, while there is no host, and while two seconds of inputs are
            unconfirmed.

        Raises:
            SendError: It is not the schema's `input`, is invalid, has a float that is not finite,
                or takes over 1,024 bytes.
        """
        data, command = self._form.encode(command)
        mirror, downlink, now = self._mirror, self._downlink, self._core.time()
        if downlink is None or not downlink.host.connected or self._core.closing:
            return False
        if not mirror.history or mirror.newest.flags & HIDDEN:
            return False
        drawn = min(round(downlink.clock.read(now)), mirror.newest.time)
        with self._core.lock:
            taken = downlink.uplink.offer(data, command, drawn, now, catch_up)
        if taken:
            self._predicted(now)
        return taken

    def _predicted(self, now: float) -> Prediction | None:
        """The prediction, brought up to date, if there is one."""
        mine, newest, downlink = self._mirror.mine, self._mirror.newest, self._downlink
        if self._prediction is None or downlink is None:
            return None
        if mine is None:
            self._prediction.release()
            return None
        pending = downlink.uplink.pending
        self._prediction.update(mine, newest.owned[mine], newest.last_input, pending, now)
        return self._prediction

    def _read(
        self, handle: _Handler, source: Connection, message: Message, events: list[Handle]
    ) -> None:
        host: Remote | None = self._core.server if self._session is None else self._session.host
        if host is None or source is not host.connection:  # such as a member whose claim failed
            source.consumed(message, False)
            return
        if self._downlink is None or self._downlink.host is not host:
            if self._downlink is not None:
                self._downlink.uplink.stop()
            self._downlink = Downlink(self._core, host, self._mirror, self._delay)
            if self._prediction is not None:
                self._prediction.restart()
        handle(self._downlink, message, events)
