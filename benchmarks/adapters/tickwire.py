"""tickwire through its public API, with default settings."""

import importlib.machinery
import sys
from collections.abc import Iterable

import tickwire as tw

from . import HOST, Endpoint, Options, Send


def version() -> str:
    compiled = any(
        name.startswith("tickwire")
        and isinstance(getattr(module, "__loader__", None), importlib.machinery.ExtensionFileLoader)
        for name, module in list(sys.modules.items())
    )
    build = "compiled" if compiled else "interpreted"
    return f"tickwire {tw.__version__}, {build}"


class Tickwire(Endpoint):
    def __init__(self, endpoint: tw.Server | tw.Client) -> None:
        self._endpoint = endpoint
        self.peers = []

    def sender(self, peer: tw.Peer, reliable: bool) -> Send:
        send_one = peer.send_reliable if reliable else peer.send_unreliable

        def send(messages: Iterable[bytes]) -> None:
            for message in messages:
                send_one(message)

        return send

    def state_sender(self, peer: tw.Peer) -> Send:
        def send(messages: Iterable[bytes]) -> None:
            for message in messages:
                peer.send_unreliable_sequenced(message, key=0)

        return send

    def flush(self) -> None:
        self._endpoint.flush()

    def poll(self, timeout: float) -> list[bytes]:
        events = self._endpoint.poll(timeout)
        received = tw.Received
        messages = [event.message for event in events if type(event) is received]
        if len(messages) != len(events):
            for event in events:
                if isinstance(event, tw.Connected):
                    self.peers.append(event.peer)
                elif isinstance(event, tw.ConnectFailed | tw.Disconnected):
                    raise ConnectionError(f"{event.reason.name}: {event.detail}")
        return messages

    def redundant_bytes(self) -> int:
        return sum(peer.stats.bytes_redundant for peer in self.peers)


class Server(Tickwire):
    def __init__(self, options: Options) -> None:
        config = tw.Config(redundancy=options.redundancy, packet_budget=options.packet_budget)
        server = tw.listen((HOST, 0), config=config)
        super().__init__(server)
        self.port = server.address[1]
        self.pin = server.fingerprint


class Client(Tickwire):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        # A crowd of clients in one process is polled all the time, and needs no threads.
        config = tw.Config(background=options.clients == 1, packet_budget=options.packet_budget)
        super().__init__(
            tw.connect(
                (HOST, port), transport=options.transport, trust=pin, wait=False, config=config
            )
        )
