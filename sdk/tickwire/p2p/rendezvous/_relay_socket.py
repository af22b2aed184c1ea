"""A player's end of the relay: a socket on which a `RelayAddress` works like any other address."""

from tickwire.p2p.wire._datagrams import (
    RELAY_HEADER,
    read_relayed,
    relay_id_of,
    write_relayed,
)
from tickwire_transports import Address, RelayAddress, TransportEndpoint
from tickwire_transports.net import Arrival, DatagramSocket, SocketWrapper


class RelaySocket(SocketWrapper):
    """Adds and strips the relay's header, and counts the header's bytes in the endpoint's totals.

    A relayed datagram that it cannot unwrap is passed up unchanged: give it to `count_refused`.
    """

    def __init__(self, inner: DatagramSocket, endpoint: TransportEndpoint) -> None:
        super().__init__(inner)
        self.token = b""  # empty until `use_node`
        self.node: Address = ("", 0)  # a tunnel's address, or the node's own
        self._endpoint = endpoint

    def use_node(self, node: Address, token: bytes) -> None:
        """Relay through this node from now on, also to addresses that name an earlier one."""
        self.node, self.token = node, token

    def address_of(self, key: str) -> RelayAddress:
        """The address of the player with this fingerprint."""
        return RelayAddress(self.node[0], self.node[1], relay_id_of(key))

    def expect_drops(self, until: float) -> None:
        """The node has said that it drops what is over its quota."""
        for connection in self._endpoint.connections():
            if isinstance(connection.address, RelayAddress):
                connection.expect_policer(until)

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        for index, address in enumerate(addresses):
            if isinstance(address, RelayAddress):
                datagrams[index] = write_relayed(self.token, address.peer_id, datagrams[index])
                addresses[index] = self.node
                self._endpoint.totals.bytes_sent += RELAY_HEADER
        self.inner.send(datagrams, addresses)

    def receive(self, limit: int) -> list[Arrival]:
        arrivals = self.inner.receive(limit)
        for index, (data, _, age) in enumerate(arrivals):
            relayed = read_relayed(data)
            if relayed is not None and relayed[0] == self.token:
                _, relay_id, payload = relayed
                arrivals[index] = payload, RelayAddress(self.node[0], self.node[1], relay_id), age
                self._endpoint.totals.bytes_received += RELAY_HEADER
        return arrivals

    def count_refused(self, data: bytes, source: Address) -> None:
        """Count a relayed datagram that is cut short, is inside another, or has a wrong token."""
        if read_relayed(data) is None or isinstance(source, RelayAddress):
            self._endpoint.refused.malformed += 1
        else:
            self._endpoint.refused.unknown += 1
