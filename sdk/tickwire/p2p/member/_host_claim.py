"""A new host's claim, which makes sure that no member gets its messages before `HostChanged`.

The new roster and the game's messages travel on different channels, so either may come first. The
new host therefore sends each member a claim, outside the connection, and holds back its packets to
any member who has not acknowledged it. A member who has acknowledged delivers no more of the new
host's messages until it has reported `HostChanged`: see `View.pause_claimant`.
"""

from collections import deque

from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.member._view import View
from tickwire.p2p.wire._datagrams import HOST_CLAIM, KIND
from tickwire_transports import Address, TransportEndpoint

_MAX_HELD = 256  # for each member; older packets are dropped, and count as lost


class HostClaim:
    def __init__(self, endpoint: TransportEndpoint, view: View) -> None:
        self._endpoint = endpoint
        self._view = view
        self._held: dict[Neighbour, deque[bytes]] = {}  # for each who has not acknowledged

    def begin(self, members: list[Neighbour]) -> None:
        self._held = {member: deque(maxlen=_MAX_HELD) for member in members}
        if members:
            self._endpoint.intercept_datagrams(self._hold)
        self.send()

    def send(self) -> None:
        """Send the claim to each member who has not acknowledged it."""
        for member in list(self._held):
            if member.route is not None and member.established:
                member.route.send_probe(HOST_CLAIM, 0, member.connection.address)
            else:
                self.release(member)

    def release(self, member: Neighbour) -> None:
        """It has acknowledged the claim, or has gone."""
        for data in self._held.pop(member, ()):
            self._endpoint.requeue_datagram(data, member.connection.address)
        if not self._held:
            self._endpoint.intercept_datagrams(None)

    def _hold(self, data: bytes, address: Address) -> bool:
        """Until its game has seen `HostChanged`, it sends nothing as the host. Probes always go."""
        if self._view.is_host and data[0] != KIND:
            for member, held in self._held.items():
                if member.connection.address == address:
                    held.append(data)
                    return True
        return False
