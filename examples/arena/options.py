"""What the command line chooses, in a form that a test can fill in too."""

from dataclasses import dataclass

import tickwire as tw
from tickwire.testing import Host, Network

BAD_LINK = tw.Link(latency=0.045, jitter=0.01, loss=0.1, bandwidth=200_000)


@dataclass
class Options:
    name: str = "Pilot"
    transport: str = "rudp"
    link: tw.Link | None = None
    listen: str = ":7777"
    lan: bool = True  # take part in LAN discovery, as a host and in the menu
    web: bool = False  # also take browsers, and players whose network blocks UDP
    bots: int = 3
    seed: int | None = None
    network: Network | Host | None = None  # None is the real one
