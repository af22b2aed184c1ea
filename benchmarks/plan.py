"""The libraries, and the cases that they are put through."""

from dataclasses import dataclass, replace

from .adapters import Options
from .home import Game
from .relay import Path


@dataclass(frozen=True)
class Library:
    name: str
    title: str
    adapter: str
    transport: str = ""
    from_source: bool = False

    @property
    def ours(self) -> bool:
        return self.adapter == "tickwire"


LIBRARIES = {
    library.name: library
    for library in [
        Library("rudp", "tickwire RUDP", "tickwire", "rudp"),
        Library("interpreted", "RUDP interpreted", "tickwire", "rudp", from_source=True),
        Library("quic", "tickwire QUIC", "tickwire", "quic"),
        Library("released", "tickwire 0.1", "released"),
        Library("enet", "ENet", "enet"),
        Library("kcp", "KCP", "kcp"),
        Library("aioquic", "aioquic", "aioquic"),
        Library("websockets", "websockets", "websockets"),
    ]
}
OURS = ("rudp", "quic")
OVER_UDP = (*OURS, "enet", "kcp", "aioquic")
EVERYONE = (*OVER_UDP, "websockets")


@dataclass(frozen=True)
class Case:
    """A workload under one set of conditions. The name's first word is its group for `--only`."""

    name: str
    workload: str
    libraries: tuple[str, ...]
    seconds: float  # measured, after the warm-up
    warm_up: float
    runs: int = 1
    quick_seconds: float = 0.3
    in_quick: bool = True  # whether a plain --quick includes it
    clients: int = 1
    path: Path | None = None
    # It mostly sleeps, so all libraries run at once, in all the cases that have this label.
    side_by_side: str = ""
    beside: str | None = None  # a second flow on the same path: a library, or "itself"
    game: Game | None = None
    redundancy: bool = True
    packet_budget: int = 1200

    @property
    def group(self) -> str:
        return self.name.partition("-")[0]

    def options(self, library: Library) -> Options:
        options = Options(
            self.workload, self.clients, library.transport, self.redundancy, self.packet_budget
        )
        game, path = self.game, self.path
        if game is None or path is None or path.bits_per_second is None or game.reliable:
            return options
        pipe = path.bits_per_second / 8 * 2 * path.latency / (game.downloaders or game.players)
        overloaded = game.state_bits_per_second > path.bits_per_second
        return replace(options, pipe=pipe, overloaded=overloaded)


LINK = 20e6


def _lossy(name: str, path: Path) -> Case:
    return Case(name, "lossy", OVER_UDP, 60, 2, quick_seconds=4, path=path, side_by_side="lossy")


def _arena(clients: int, libraries: tuple[str, ...], runs: int) -> Case:
    return Case(
        f"arena-{clients}",
        "arena",
        libraries,
        seconds=1.5,
        warm_up=0.3,
        runs=runs,
        quick_seconds=0.5,
        in_quick=clients == 256,
        clients=clients,
    )


def _download(percent: int) -> Case:
    return Case(
        f"download-{percent}",
        "download",
        OVER_UDP,
        seconds=7,
        warm_up=1,
        quick_seconds=1.5,
        in_quick=percent == 5,
        path=Path(loss=percent / 100, bits_per_second=LINK),
    )


def _fairness(name: str, beside: str) -> Case:
    path = Path(bits_per_second=LINK)
    return Case(
        name, "download", OURS, 8, 2, quick_seconds=3, in_quick=False, path=path, beside=beside
    )


def _home_line(bits_per_second: float, back: float = LINK) -> Path:
    return Path(bits_per_second=bits_per_second, queue=2, back_bits_per_second=back)


def _home(name: str, game: Game, path: Path, batch: str, seconds: float, warm_up: float) -> Case:
    """The cases of one batch together fit on two cores."""
    return Case(
        f"home-{name}",
        "home",
        OVER_UDP,
        seconds,
        warm_up,
        quick_seconds=6,
        in_quick=name == "overload-115",
        clients=1 if game.endless else game.players + game.downloaders,
        path=path,
        side_by_side=batch,
        game=game,
    )


def _overload(percent: int, players: int) -> Case:
    line, size = 500e3, 1000
    game = Game(players, size, hz=percent / 100 * line / 8 / size / players)
    return _home(f"overload-{percent}", game, _home_line(line), "overload", 35, 5)


def _joiners(count: int, batch: str) -> Case:
    seconds = 5 * count + 2  # by which a library that uses 80% of the line has finished
    return _home(f"joiners-{count}", Game(downloaders=count), _home_line(2e6), batch, seconds, 1)


OVERLOADS = [_overload(105, players=1), _overload(115, players=4), _overload(200, players=1)]
# The single map has arrived before the reliable cases have warmed up.
JOINERS = [_joiners(1, "reliable"), _joiners(4, "maps"), _joiners(8, "maps")]
# With about 60 bytes of headers each, these messages fill 60% of the line.
_MESSAGES = Game(players=4, size=410, hz=40, reliable=True)
_RELIABLE = _home("reliable", _MESSAGES, replace(_home_line(1e6), loss=0.02), "reliable", 12, 7)
_DOWNLOAD = Game(downloaders=1, endless=True)

CASES = [
    _lossy("lossy-random", Path(loss=0.05)),
    _lossy("lossy-bursty", Path(loss=0.05, outage=0.04)),
    _lossy("lossy-clean", Path()),
    Case(
        "download-idle",
        "idle",
        OVER_UDP,
        seconds=7,
        warm_up=0.2,
        quick_seconds=1.5,
        path=Path(bits_per_second=LINK),
        side_by_side="idle",
    ),
    *map(_download, (0, 1, 5)),
    *OVERLOADS,
    _RELIABLE,
    replace(_RELIABLE, name="home-no-redundancy", libraries=OURS, redundancy=False),
    *JOINERS,
    _home("narrow-return", replace(_DOWNLOAD, players=0), _home_line(10e6, 100e3), "down", 12, 0.5),
    _home("policer", _DOWNLOAD, replace(_home_line(2e6), bucket=100_000), "down", 12, 0.5),
    _fairness("fairness-self", "itself"),
    _fairness("fairness-cubic", "aioquic"),
    Case("stream", "stream", ("rudp", "interpreted", *EVERYONE[1:]), 0.4, 0.1, runs=5),
    Case("ping", "ping", EVERYONE, 0.3, 0.1, runs=5),
    Case("bulk", "bulk", EVERYONE, 0.5, 0.1, runs=5),
    Case("bulk-jumbo", "bulk", OURS, 0.5, 0.1, runs=5, in_quick=False, packet_budget=8952),
    _arena(64, EVERYONE, runs=3),
    _arena(256, EVERYONE, runs=3),
    _arena(1000, (*OURS, "enet", "kcp"), runs=3),
    Case("relayed", "relayed", ("rudp", "released"), 2, 0.5, 3, 1, in_quick=False, clients=80),
    Case("memory", "memory", OURS, 0.3, 0, clients=32),
]
