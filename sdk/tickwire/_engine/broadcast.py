"""Queueing one message for many peers. Whatever could refuse it is checked before any has it."""

from typing import Final

from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._errors import NotConnected, QueueFull
from tickwire_transports.channels.ledger import SHARED_SIZE
from tickwire_transports.channels.message import OVERHEAD, Message
from tickwire_transports.settings import UNRELIABLE

_SMALL: Final = 4096  # has room reserved for it


def broadcast(core: Core, message: Message, remotes: list[Remote], receipt: object) -> int:
    """Needs the lock. Returns for how many it was queued."""
    if core.closing:
        raise NotConnected("This end has closed. Nothing more can be sent from it.")
    size = len(message.data)
    # One peer's low limit must not make the game's code raise while others can take it.
    if size > core.smallest_limit and remotes and all(size > each.size_limit() for each in remotes):
        raise remotes[0].too_large(size)
    if size > _SMALL and core.codec.deliveries[message.lane] < UNRELIABLE:
        shared = size > SHARED_SIZE and receipt is None and not core.codec.piped
        total = core.router.sending
        cost = (size + OVERHEAD) * (1 if shared else len(remotes))
        if total.used and total.used + cost > total.limit:
            raise QueueFull(core.codec.names[message.lane])
    count = 0
    for remote in remotes:
        count += remote.offer(message, receipt, True)
    return count
