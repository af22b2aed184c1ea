"""The registry that rendezvous nodes share through Redis or Valkey.

Invariants:

- The relay's thread only queues calls. One thread sends them, in order and in batches.
- Each `done` is called once, and never with the queue's lock held.
- After a failure, or when the tables turn out to have been wiped, codes may be missing. So one
  `announce` is answered UNAVAILABLE, which makes the node claim its codes again; and while the
  other nodes do the same, a missing code is UNAVAILABLE rather than unknown.
"""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from tickwire.fleet._redis_store import TIMEOUT, Command, Store
from tickwire.p2p.rendezvous._registry import UNAVAILABLE, Node, Shared, Unavailable
from tickwire.p2p.wire._messages import WireAddress

_BATCH = 256  # one batch blocks Redis, and then the relay, for a millisecond or two
_MAX_QUEUED = 100_000  # every session's claim comes at once after an outage
_STUCK_AFTER = 1.5 * TIMEOUT  # looking up a name has no timeout
_RECLAIM_PERIOD = 5.0  # a node takes up to 3 s to begin its claims

_log = logging.getLogger("tickwire")
_write_node = msgspec.json.encode
_nodes: msgspec.json.Decoder[Node] = msgspec.json.Decoder(WireAddress)


class _Call(NamedTuple):
    command: Command
    done: Callable[[Any], None]


class RedisRegistry:
    """A `Registry` for the nodes that have this `fingerprint`. Making one asks Redis, and blocks.

    Attributes:
        lock: Held while a batch is answered. Set it to the node's lock, so that a busy node is
            locked once for each batch, not for each answer.

    Raises:
        ConfigError: `url` is not one that redis-py can use.
        ConnectionError: Redis cannot be reached, or refuses the password or the script.
    """

    def __init__(self, url: str, fingerprint: str) -> None:
        self.lock: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        self._store = Store(url, fingerprint)
        self._born, _ = self._store.run([])
        self._failing = False
        self._must_reclaim = False
        self._reclaimed_by = 0.0
        self._sent_at: float | None = None
        self._closing = False
        self._waiting: deque[_Call] = deque()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tickwire-redis", daemon=True)
        self._thread.start()

    def announce(
        self, node: Node, life: float, done: Callable[[list[Node] | Unavailable], None]
    ) -> None:
        self._enqueue(Command("announce", "nodes", _write_node(node), life), done)

    def withdraw(self, node: Node) -> None:
        self._enqueue(Command("withdraw", "nodes", _write_node(node)), _ignore)

    def claim(
        self, code: str, node: Node, life: float, done: Callable[[Node | Unavailable], None]
    ) -> None:
        self._enqueue(Command("claim", f"code:{code}", _write_node(node), life), done)

    def locate(self, code: str, done: Callable[[Node | Unavailable | None], None]) -> None:
        self._enqueue(Command("locate", f"code:{code}"), done)

    def release(self, code: str, node: Node) -> None:
        self._enqueue(Command("release", f"code:{code}", _write_node(node)), _ignore)

    def share(self, game: str, node: Node, listings: bytes, life: float) -> None:
        command = Command("share", f"listings:{game}", _write_node(node), life, listings)
        self._enqueue(command, _ignore)

    def gather(
        self, game: str, node: Node, done: Callable[[list[Shared] | Unavailable], None]
    ) -> None:
        self._enqueue(Command("gather", f"listings:{game}", _write_node(node)), done)

    def close(self) -> None:
        """Send what is waiting. Blocks for up to 1.5 s, and must not hold the node's lock."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(_STUCK_AFTER)

    def _enqueue(self, command: Command, done: Callable[[Any], None]) -> None:
        with self._changed:
            sent_at = self._sent_at
            stuck = sent_at is not None and time.monotonic() - sent_at > _STUCK_AFTER
            if not (stuck or self._closing or len(self._waiting) >= _MAX_QUEUED):
                self._waiting.append(_Call(command, done))
                self._changed.notify()
                return
        done(UNAVAILABLE)

    # The rest runs on the registry's thread.

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
            calls = self._take(_BATCH)
            if not calls:
                self._store.close()
                return
            try:
                answers = self._send([call.command for call in calls])
            except ConnectionError as error:
                self._handle_failure(error)
                calls += self._take(_MAX_QUEUED)
                answers = [UNAVAILABLE] * len(calls)
            with self.lock:
                for call, answer in zip(calls, answers, strict=True):
                    try:
                        call.done(answer)
                    except Exception:
                        _log.exception("The rendezvous failed on an answer from Redis.")

    def _take(self, most: int) -> list[_Call]:
        with self._changed:
            return [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]

    def _send(self, commands: list[Command]) -> list[object]:
        self._sent_at = time.monotonic()
        try:
            born, answers = self._store.run(commands)
        finally:
            self._sent_at = None
        if self._failing or born != self._born:
            news = "is back" if self._failing else "has lost its keys"
            _log.warning("%s %s. The codes are being claimed again.", self._store.name, news)
            self._reclaimed_by = time.monotonic() + _RECLAIM_PERIOD
            self._born, self._failing, self._must_reclaim = born, False, True
        return [self._read(*each) for each in zip(commands, answers, strict=True)]

    def _handle_failure(self, error: ConnectionError) -> None:
        if not self._failing:
            _log.warning("%s Running games go on, and new ones are refused.", error)
        self._failing = True

    def _read(self, command: Command, answer: Any) -> object:
        if command.verb == "announce":
            if self._must_reclaim:
                self._must_reclaim = False
                return UNAVAILABLE
            return [node for node in map(_read_node, answer) if node is not UNAVAILABLE]
        if command.verb == "gather":
            return [(age / 1000, listings) for age, listings in answer]
        if answer is None:
            return UNAVAILABLE if time.monotonic() < self._reclaimed_by else None
        return _read_node(answer)


def _read_node(data: Any) -> Node | Unavailable:
    try:
        return _nodes.decode(data)
    except (ValueError, TypeError, msgspec.DecodeError):
        return UNAVAILABLE


def _ignore(answer: object) -> None:
    pass
