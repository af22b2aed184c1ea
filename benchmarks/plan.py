"""The libraries, and the cases that they are put through."""

from dataclasses import dataclass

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
    side_by_side: bool = False  # it mostly sleeps, so all libraries run at once
    beside: str | None = None  # a second flow on the same path: a library, or "itself"

    @property
    def group(self) -> str:
        return self.name.partition("-")[0]


LINK = 20e6


def _lossy(name: str, path: Path) -> Case:
    return Case(name, "lossy", OVER_UDP, 60, 2, quick_seconds=4, path=path, side_by_side=True)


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
        side_by_side=True,
    ),
    *map(_download, (0, 1, 5)),
    _fairness("fairness-self", "itself"),
    _fairness("fairness-cubic", "aioquic"),
    Case("stream", "stream", ("rudp", "interpreted", *EVERYONE[1:]), 0.4, 0.1, runs=5),
    Case("ping", "ping", EVERYONE, 0.3, 0.1, runs=5),
    Case("bulk", "bulk", EVERYONE, 0.5, 0.1, runs=5),
    _arena(64, EVERYONE, runs=3),
    _arena(256, EVERYONE, runs=3),
    _arena(1000, (*OURS, "enet", "kcp"), runs=3),
    Case("memory", "memory", OURS, 0.3, 0, clients=32),
]
