"""The state of this member's own connectivity, so that it does not blame others for an outage."""

from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._client import CONTACT_TIMEOUT, KEEP_ALIVE, RendezvousClient
from tickwire.p2p.rendezvous._ticks import Uptime
from tickwire_transports import NEVER


class Connectivity:
    """Each time is when its condition last began to hold, or None if it does not hold now."""

    def __init__(
        self, rendezvous: RendezvousClient | None, network: LocalNetwork, now: float
    ) -> None:
        self.uptime = Uptime(now)
        self.online_since: float | None = now  # on a LAN: this machine has a network
        self._rendezvous = rendezvous
        self._network = network
        self._lan_contact_since: float | None = None

    @property
    def contact_since(self) -> float | None:
        """The rendezvous is being heard; on a LAN, any other member is."""
        if self._rendezvous is None:
            return self._lan_contact_since
        return self._rendezvous.contact_since

    @property
    def is_offline(self) -> bool:
        return (self.online_since if self._rendezvous is None else self.contact_since) is None

    def observe_lan(self, neighbours: list[Neighbour], now: float) -> None:
        heard = (each.connection.last_heard() for each in neighbours if each.established)
        silence = now - max(heard, default=-NEVER)
        in_contact = silence < CONTACT_TIMEOUT
        self._lan_contact_since = since(self._lan_contact_since, now) if in_contact else None
        ips = [each.connection.address[0] for each in neighbours]
        online = silence < KEEP_ALIVE or self._network.can_reach(ips)
        self.online_since = since(self.online_since, now) if online else None


def since(start: float | None, now: float) -> float:
    """The start of a condition that holds now, given the start that was known before."""
    return now if start is None else start


def elapsed(start: float | None, now: float) -> float | None:
    return None if start is None else now - start
