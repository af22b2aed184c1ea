"""One player's side of the game, with no window: tests drive it just as the screen does."""

from collections import deque
from contextlib import suppress

import tickwire as tw

from .interpolation import Timeline
from .options import Options
from .prediction import Predictor
from .protocol import ARENA, Chat, Command, Hit, Level, Pose, Say, Score, Scoreboard, Snapshot
from .rules import Bullet, Ticker
from .world import pose


def dial(invite: str, options: Options) -> tw.Client:
    """Start connecting and return at once. Raises `tw.ConfigError` for a malformed invite."""
    return tw.connect(
        invite,
        ARENA,
        transport=options.transport,
        login=options.name,
        wait=False,
        config=tw.Config(simulate=options.link),
        network=options.network,
    )


class ArenaClient:
    """It connects, then downloads the `level`, then has a `predictor`, and at last has `ended`."""

    def __init__(self, endpoint: tw.Client) -> None:
        self.endpoint = endpoint
        self.level: Level | None = None
        self.predictor: Predictor | None = None
        self.ended: str | None = None  # why, in words for the player; "" if by choice
        self.interrupted = False

        self.board = Scoreboard((), True, 0.0)
        self.chat: deque[tuple[float, Chat]] = deque(maxlen=6)  # each with its time of arrival
        self.hits: list[Hit] = []  # those of the last update
        self.ships: list[Pose] = []  # this and the next two are ready to draw
        self.bullets: list[Pose] = []
        self.prize: tuple[int, int] | None = None

        self._timeline: Timeline | None = None
        self._ticker = Ticker(endpoint.time())
        self._own_bullets: list[Bullet] = []

    def score(self, id: int) -> Score | None:
        return next((score for score in self.board.scores if score.id == id), None)

    def download(self) -> tuple[int, int] | None:
        """The bytes of the map that have come, and its size, while it is on its way."""
        return self.endpoint.server.progress("map") if self.endpoint.connected else None

    def say(self, text: str) -> None:
        with suppress(tw.QueueFull):  # far more lines than the server's rate lets through
            self.endpoint.send(Say(text))

    def update(self, command: Command) -> None:
        """Run one frame, in which the player is pressing `command`. It never blocks."""
        self.hits = []
        for event in self.endpoint.poll():
            self._handle(event)
        ticks = len(self._ticker.due(self.endpoint.time()))
        if self.ended is not None or not (self.level and self.predictor and self._timeline):
            return

        ships, bullets = self._timeline.sample()
        others = [ship for ship in ships if ship.id != self.endpoint.id]
        for _ in range(ticks):
            angles = self.predictor.press(command)
            # Only for show: the server fires its own, and decides what they hit.
            self._own_bullets += [Bullet(*self.predictor.position, angle) for angle in angles]
            self._own_bullets = [
                bullet
                for bullet in self._own_bullets
                if bullet.fly(self.level.walls) and not any(map(bullet.touches, others))
            ]
        if ticks:
            self.endpoint.send(self.predictor.inputs(self._timeline.moment()))
            self.endpoint.flush()

        self.ships, self.bullets = others, bullets
        if me := self.score(self.endpoint.id):
            ship = self.predictor.ship
            self.ships.append(
                pose(me.id, me.colour, *self.predictor.position, ship.aim, ship.health)
            )
            self.bullets = [bullet for bullet in bullets if bullet.colour != me.colour]
            self.bullets += [pose(0, me.colour, b.x, b.y, b.angle) for b in self._own_bullets]

    def _handle(self, event: tw.Event) -> None:
        match event:
            case tw.Connected(server):
                self._timeline = Timeline(server)
            case tw.Received(_, Level() as level):
                self.level = level
            case tw.Received(_, Snapshot() as snapshot) if self.level and self._timeline:
                self._timeline.add(snapshot)
                self.prize = snapshot.prize
                self.predictor = self.predictor or Predictor(snapshot.you, self.level.walls)
                self.predictor.reconcile(snapshot.you, snapshot.confirmed)
            case tw.Received(_, Hit() as hit):
                self.hits.append(hit)
            case tw.Received(_, Scoreboard() as board):
                self.board = board
            case tw.Received(_, Chat() as chat):
                self.chat.append((self.endpoint.time(), chat))
            case tw.Interrupted() | tw.Resumed():
                self.interrupted = isinstance(event, tw.Interrupted)
            case tw.ConnectFailed(reason, detail) | tw.Disconnected(_, reason, detail):
                self.ended = detail or reason.name
