"""Queueing one message for many peers. Whatever could refuse it is checked before any has it."""

from collections.abc import Callable

from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._errors import NotConnected, QueueFull
from tickwire_transports import OVERHEAD, SHARED_SIZE, SMALL_SIZE, UNRELIABLE, Message


def broadcast(
    core: Core,
    recipients: Callable[[], list[Remote] | None],
    message: object,
    delivery: int,
    channel: object,
    key: object,
    receipt: object,
) -> int:
    """Encode `message` once, and return for how many of `recipients()` it was queued.

    `recipients` is called with the lock held. If it gives None, the message is quietly dropped.
    """
    encoded = core.codec.encode(message, delivery, channel, key)
    with core.lock:
        remotes = recipients()
        if remotes is None:
            return 0
        if core.closing:
            raise NotConnected("This end has closed. Nothing more can be sent from it.")
        _check_size(core, len(encoded.data), remotes)
        _check_total_buffer(core, encoded, len(remotes), receipt)
        count = 0
        for remote in remotes:
            count += remote.outbox.offer(encoded, receipt, True)
        return count


def _check_size(core: Core, size: int, remotes: list[Remote]) -> None:
    """One peer's low limit must not make the game's code raise while others can take it."""
    if size <= core.smallest_size_limit or not remotes:
        return
    if all(size > remote.connection.max_message_size for remote in remotes):
        raise remotes[0].outbox.too_large(size)


def _check_total_buffer(core: Core, message: Message, peers: int, receipt: object) -> None:
    size = len(message.data)
    if size <= SMALL_SIZE or core.codec.deliveries[message.channel] >= UNRELIABLE:
        return
    shared = size > SHARED_SIZE and receipt is None and not core.codec.has_pipelines
    cost = (size + OVERHEAD) * (1 if shared else peers)
    used = core.endpoint.send_buffer_used()
    if used and used + cost > core.endpoint.send_buffer_limit():
        raise QueueFull(core.codec.names[message.channel])
