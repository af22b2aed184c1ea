"""Finding the host of a code on the local network."""

import hmac
import os

from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.wire import _lan as lan
from tickwire_transports import NEVER

_QUERY_EVERY = 0.25


class HostFinder:
    def __init__(self, network: LocalNetwork, code: str) -> None:
        self._network = network
        self._code = code
        self._nonce = os.urandom(lan.NONCE_SIZE)
        self._queried_at = -NEVER

    def tick(self, now: float) -> None:
        if now - self._queried_at >= _QUERY_EVERY:
            self._queried_at = now
            query = lan.Query(self._nonce, lan.code_digest(self._code, self._nonce))
            self._network.broadcast(lan.write_query(query), lan.PORT)

    def read_host_key(self, data: bytes) -> str | None:
        """The sender's key, if this datagram is an answer from a host who knows the code."""
        answer = lan.read_answer(data, self._nonce)
        if not isinstance(answer, lan.Found):
            return None
        expected = lan.host_proof(self._code, self._nonce, answer.key)
        return answer.key if hmac.compare_digest(answer.proof, expected) else None
