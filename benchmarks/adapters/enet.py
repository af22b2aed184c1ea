"""ENet, with its events drained without a system call each.

Its throttle is off, except on a home line, where nothing else makes it shed state.
"""

import importlib.metadata
import socket
from collections.abc import Iterable

import enet

from . import HOST, TIMER_STEP, Endpoint, Options, Send, enlarge_buffers

CHANNELS = 2  # unreliable messages get their own, or they would wait behind reliable ones


def version() -> str:
    return f"pyenet-vladfi {importlib.metadata.version('pyenet-vladfi')}"


class _ENet(Endpoint):
    def __init__(self, options: Options, max_peers: int) -> None:
        self._throttled = options.workload == "home"
        self._host = enet.Host(enet.Address(HOST.encode(), 0), max_peers, CHANNELS, 0, 0)
        with socket.fromfd(self._host.socket.fileno(), socket.AF_INET, socket.SOCK_DGRAM) as sock:
            enlarge_buffers(sock)
        self.port = self._host.address.port
        self.peers = []

    def sender(self, peer: enet.Peer, reliable: bool) -> Send:
        channel, flags = (0, enet.PACKET_FLAG_RELIABLE) if reliable else (1, 0)
        send_one, packet = peer.send, enet.Packet

        def send(messages: Iterable[bytes]) -> None:
            for message in messages:
                send_one(channel, packet(message, flags))

        return send

    def flush(self) -> None:
        self._host.flush()

    def poll(self, timeout: float) -> list[bytes]:
        messages = []
        receive, next_event = enet.EVENT_TYPE_RECEIVE, self._host.check_events
        event = self._host.service(round(min(timeout, TIMER_STEP) * 1000), True)
        while event is not None:
            if event.type == receive:
                messages.append(event.packet.data)
            elif event.type == enet.EVENT_TYPE_CONNECT:
                # By default a varying round trip makes ENet discard most unreliable messages.
                if not self._throttled:
                    event.peer.packetThrottleDeceleration = 0
                self.peers.append(event.peer)
            elif event.type == enet.EVENT_TYPE_DISCONNECT:
                raise ConnectionError("ENet dropped the connection")
            event = next_event()
        return messages


class Server(_ENet):
    def __init__(self, options: Options) -> None:
        super().__init__(options, options.clients)


class Client(_ENet):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        super().__init__(options, 1)
        self._host.connect(enet.Address(HOST.encode(), port), CHANNELS)
