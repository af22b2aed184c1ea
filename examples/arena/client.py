"""One player's side of the game, with no window: tests drive it just as the screen does."""

from collections import deque
from contextlib import suppress

import tickwire as tw
from tickwire import sync

from .options import Options
from .protocol import (
    ARENA,
    SILENCE,
    Bullet,
    Chat,
    Command,
    Hit,
    Level,
    Prize,
    Say,
    Score,
    Scoreboard,
    Ship,
)
from .rules import fired, fly, steer, touches


def dial(target: str, options: Options, ticket: str | None = None) -> tw.Client:
    """Start connecting to a code or an invite. Raises `tw.ConfigError` if `target` is neither."""
    return tw.connect(
        target,
        ARENA,
        rendezvous=options.rendezvous,
        ticket=ticket,
        transport=options.transport,
        login=options.name,
        wait=False,
        config=tw.Config(simulate=options.link, silence_timeout=SILENCE),
        network=options.network,
    )


class ArenaClient:
    """It connects, then downloads the `level`, then has a ship, `me`, and at last has `ended`."""

    def __init__(self, endpoint: tw.Client) -> None:
        self.endpoint = endpoint
        self.replica = sync.Replica(endpoint, predict=self._predict)
        self.level: Level | None = None
        self.ended: str | None = None  # why, in words for the player; "" if by choice
        self.reason: tw.Reason | None = None  # the same for the program; None if by choice
        self.interrupted = False

        self.board = Scoreboard((), True, 0.0)
        self.chat: deque[tuple[float, Chat]] = deque(maxlen=6)  # each with its time of arrival
        self.hits: list[Hit] = []  # those of the last update
        self.me: Ship | None = None  # this and the next three are ready to draw
        self.ships: list[Ship] = []  # with `me` last
        self.bullets: list[Bullet] = []
        self.prizes: list[Prize] = []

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
        mine = self.replica.mine
        if self.ended is not None or self.level is None or mine is None:
            return

        while self.replica.input(command, catch_up=True):  # once for each tick since the last frame
            self._tick_own_bullets(self.replica.smooth(Ship)[mine], command, self.level)
        self.endpoint.flush()

        ships = self.replica.smooth(Ship)
        self.me = me = ships[mine]
        self.ships = [*(ship for id, ship in ships.items() if id != mine), me]
        bullets = self.replica.smooth(Bullet).values()
        self.bullets = [each for each in bullets if each.colour != me.colour] + self._own_bullets
        self.prizes = list(self.replica.of(Prize).values())

    def _predict(self, ship: Ship, command: Command) -> None:
        if self.level:
            steer(ship, command, self.level.walls)

    def _tick_own_bullets(self, me: Ship, command: Command, level: Level) -> None:
        """These are only for show: the server fires its own, and decides what they hit."""
        others = self.ships[:-1]
        self._own_bullets = [
            bullet
            for bullet in self._own_bullets + fired(me, command)
            if fly(bullet, level.walls) and not any(touches(bullet, ship) for ship in others)
        ]

    def _handle(self, event: tw.Event) -> None:
        match event:
            case tw.Received(_, Level() as level):
                self.level = level
            case tw.Received(_, Hit() as hit):
                self.hits.append(hit)
            case tw.Received(_, Scoreboard() as board):
                self.board = board
            case tw.Received(_, Chat() as chat):
                self.chat.append((self.endpoint.time(), chat))
            case tw.Interrupted() | tw.Resumed():
                self.interrupted = isinstance(event, tw.Interrupted)
            case tw.ConnectFailed(reason, detail) | tw.Disconnected(_, reason, detail):
                self.ended, self.reason = detail or reason.name, reason
