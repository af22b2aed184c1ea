"""What the command line chooses, in a form that a test can fill in too."""

from dataclasses import dataclass
from pathlib import Path

import tickwire as tw
from tickwire.testing import Host, Network

BAD_LINK = tw.Link(latency=0.045, jitter=0.01, loss=0.1, bandwidth=200_000)
NO_RENDEZVOUS = (
    "Join codes and public games need a rendezvous: a small server that introduces players to each "
    'other. Run "tickwire rendezvous" on a machine that all of you can reach. Then start the arena '
    "with --rendezvous and the invite that it prints. Invites and LAN games work without one."
)


@dataclass
class Options:
    name: str = "Pilot"
    transport: str = "rudp"
    link: tw.Link | None = None
    listen: str = ":7777"
    lan: bool = True  # take part in LAN discovery, as a host and in the menu
    rendezvous: str | None = None  # its invite; without one there are no codes or public games
    public: bool = False  # list a hosted game at the rendezvous
    seats: Path | None = None  # the folder for saved tickets; None saves none
    web: bool = False  # also take browsers, and players whose network blocks UDP
    bots: int = 3
    seed: int | None = None
    network: Network | Host | None = None  # None is the real one
