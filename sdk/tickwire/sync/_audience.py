"""The peers that a world has been shown to. Everything here needs the endpoint's lock.

A commit serves them all. A timer serves those that are left behind when no commit comes.
"""

from typing import Final, final

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire._schema.dialect import inbound_codec
from tickwire._schema.entities import FRAMES, INPUTS, VIEWS
from tickwire.sync._feed import NEEDS_NONE, Feed
from tickwire.sync._frames import HIDDEN, NOTHING, PARTIAL, FrameWriter, View
from tickwire.sync._inputs import InputForm, InputQueue
from tickwire.sync._numbers import Reader
from tickwire.sync._store import Store
from tickwire.sync._tables import EMPTY
from tickwire_transports import Connection, Message

_PAUSE: Final = 0.25  # with no commit for this long, or for two ticks, the world is at rest
_LONGEST_INTERVAL: Final = 0.05
_OUTDATED: Final = -1


@final
class Viewer:
    """A seat that has been shown the world. It outlasts its connections."""

    def __init__(self) -> None:
        self.zones: list[object] = []  # with None first, or empty while it is hidden
        self.view = NOTHING  # of the last commit
        self.hidden = True  # in that commit
        self.layout = _OUTDATED  # the store's, when the tables of `zones` were looked up
        self.recent: list[View] = []  # for rewinding: each view that had other tables than the last
        self._needed = 0  # the tick that its latest message waits for
        self._needed_before = 0
        self.remote: Remote | None = None
        self.feed: Feed | None = None
        self.inputs: InputQueue | None = None

    def need(self, tick: int) -> None:
        """A message waits for the next commit, which will have this number."""
        if tick != self._needed:
            self._needed_before, self._needed = self._needed, tick

    def needed_by(self, tick: int) -> int:
        """The latest tick, up to `tick`, that a message waits for."""
        return self._needed if self._needed <= tick else self._needed_before


@final
class Audience:
    def __init__(
        self,
        core: Core,
        store: Store,
        kinds: bytes,
        budget: float,
        max_rewind: float,
        in_session: bool,
    ) -> None:
        layout = core.codec.layout
        self.viewers: dict[int, Viewer] = {}  # by the peer's id
        self._core = core
        self._store = store
        self._writer = FrameWriter(store.history, kinds)
        self._budget = budget
        self._in_session = in_session
        self._form = InputForm(layout)
        self._tick_rate: float = layout.tick_rate
        self._period = 1.0 / self._tick_rate
        self._rewind = round(max_rewind * 1000.0)
        self._pause = max(_PAUSE, 2.0 * self._period)
        self._interval = min(1.5 * self._period, _LONGEST_INTERVAL)
        self._tick = 0
        self._time = 0
        self._committed_at = 0.0
        self._served_at = 0.0
        self._timer_set = False
        self._parity_due = False
        core.claim(INPUTS, self._handle_message)
        core.on_retire.append(self._handle_retired)
        core.on_seat_freed.append(self._forget)

    def show(self, remote: Remote, zones: list[object]) -> None:
        viewer = self.viewers.get(remote.id)
        if viewer is None:
            if not self._core.has_seat(remote.id):
                return
            viewer = self.viewers[remote.id] = Viewer()
        if zones != viewer.zones:
            viewer.zones, viewer.layout = zones, _OUTDATED

    def publish(self, tick: int, time: int) -> None:
        """Give each viewer its view of the commit that the store has just made."""
        store, oldest = self._store, NEEDS_NONE
        paused = time - self._time > self._pause * 1000.0
        self._tick, self._time, self._committed_at = tick, time, self._core.time()
        for seat, viewer in self.viewers.items():
            view = View(tick, time, viewer.view.tables, viewer.view.owned)
            if viewer.layout != store.layout:
                self._look_up_tables(seat, viewer, view)
            view.flags = HIDDEN if viewer.hidden else 0
            if self._in_session and _count(view) < len(store.live):
                view.flags |= PARTIAL
            if viewer.inputs is not None:
                view.last_input = viewer.inputs.done
            if viewer.feed is not None:
                oldest = min(oldest, viewer.feed.oldest_needed(tick))
                if paused:  # so that no change is blended over the pause
                    viewer.feed.quiet = time - round(self._period * 1000.0)
            viewer.view = view
        store.history.forget(oldest, time - self._rewind)
        self._set_timer(self._committed_at + self._interval)

    def _look_up_tables(self, seat: int, viewer: Viewer, view: View) -> None:
        store, recent = self._store, viewer.recent
        viewer.layout, viewer.hidden = store.layout, not viewer.zones
        tables = [store.zones[zone] for zone in viewer.zones if zone in store.zones]
        owned = EMPTY if viewer.hidden else store.owned.get(seat, EMPTY)
        if tables != view.tables:
            view.tables = tables
        elif owned is view.owned and recent:
            return
        view.owned = owned
        recent.append(view)
        while len(recent) > 1 and recent[1].tick <= store.history.commits[0].tick:
            del recent[0]

    def serve(self, now: float) -> bool:
        """Returns whether there will be more to do, even if no commit comes."""
        self._served_at = now
        at_rest = now - self._committed_at > self._pause
        more = parity = False
        for seat, viewer in self.viewers.items():
            if viewer.remote is None and not self._attach(seat, viewer):
                more = True
            elif viewer.feed is not None and viewer.view is not NOTHING:
                needed = self._tick if at_rest else viewer.needed_by(self._tick)
                more = viewer.feed.serve(viewer.view, needed, now) or more
                parity = parity or viewer.feed.owes_parity()
        if parity and not self._parity_due:  # a step sends what is queued before it fires timers
            self._parity_due = True
            self._core.endpoint.call_at(now, self._send_parity)
        return more

    def _send_parity(self, now: float) -> None:
        self._parity_due = False
        for viewer in self.viewers.values():
            if viewer.feed is not None and viewer.feed.owes_parity():
                viewer.feed.send_parity(now)

    def _attach(self, seat: int, viewer: Viewer) -> bool:
        remote = self._core.remotes.get(seat)
        if remote is None or not remote.connected:
            return False
        viewer.remote = remote
        names = inbound_codec(self._core.codec, remote.connection).names
        if FRAMES in names and VIEWS in names:  # or else its version has no entities at all
            frames, views = names.index(FRAMES), names.index(VIEWS)
            viewer.feed = Feed(remote.connection, frames, views, self._writer, self._budget)
            viewer.inputs = InputQueue(self._form, self._tick_rate, self._tick)
            if viewer.view is not NOTHING:
                viewer.view.last_input = 0  # that was the earlier connection's
        return True

    def _set_timer(self, when: float) -> None:
        if not self._timer_set and not self._core.closing:
            self._timer_set = True
            self._core.endpoint.call_at(when, self._handle_timer)

    def _handle_timer(self, now: float) -> None:
        self._timer_set = False
        due = self._served_at + self._interval
        if due > now + 0.001:
            self._set_timer(due)
        elif self.serve(now):
            self._set_timer(now + self._interval)

    def _handle_message(self, source: Connection, message: Message, events: list[Handle]) -> None:
        source.consumed(message, True)
        remote = source.owner
        viewer = self.viewers.get(remote.id) if isinstance(remote, Remote) else None
        if viewer is None or viewer.remote is not remote:
            return
        if viewer.feed is not None and viewer.inputs is not None:
            now = self._core.time()
            reader = Reader(message.data)
            applied = reader.varint()
            viewer.feed.handle_ack(applied, applied + reader.varint(), now)
            viewer.inputs.read(reader)

    def _handle_retired(self, remote: Remote) -> None:
        viewer = self.viewers.get(remote.id)
        if viewer is not None and remote.seat_held:
            viewer.remote, viewer.feed, viewer.inputs = None, None, None
            self._set_timer(self._core.time() + self._interval)
        else:
            self._forget(remote)

    def _forget(self, remote: Remote) -> None:
        self.viewers.pop(remote.id, None)


def _count(view: View) -> int:
    count = 0
    for table in view.tables:
        count += len(table.rows)
    for entity_id in view.owned.rows:
        if not any(entity_id in table.rows for table in view.tables):
            count += 1
    return count
