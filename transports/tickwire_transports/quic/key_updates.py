"""New keys for aioquic's packets, which it never asks for itself.

One AES-GCM key may protect 2**23 packets (RFC 9001 section 6.6). An update changes the keys of both
directions. aioquic forgets the old ones at once, so what is in flight towards the end that begins
an update is dropped, and resent. That end is therefore the one that has sent more.
"""

from aioquic.quic.connection import QuicConnection
from aioquic.tls import Epoch

PACKETS_PER_KEY = 1 << 22
_PATIENCE = 1.25  # for the other end to begin, which one of version 0.1 never does


def key_phase(quic: QuicConnection) -> int:
    """It flips at each update, whichever end began it. aioquic has no public name for this."""
    keys = quic._cryptos.get(Epoch.ONE_RTT)
    return 0 if keys is None else keys.key_phase


class KeyUpdates:
    """Counts the packets under the present keys. The carrier adds to `received`."""

    def __init__(self, quic: QuicConnection) -> None:
        self.received = 0
        self._sent = 0
        self._phase = 0
        self._quic = quic

    def handle_sent(self, packets: int) -> None:
        phase = key_phase(self._quic)
        if phase != self._phase:
            self._phase = phase
            self._sent = self.received = 0
        self._sent += packets
        if self._sent >= PACKETS_PER_KEY or self.received >= PACKETS_PER_KEY * _PATIENCE:
            self._sent = self.received = 0
            self._quic.request_key_update()
            # This end can read nothing until the other has seen the new keys. A PING is resent.
            self._quic.send_ping(0)
