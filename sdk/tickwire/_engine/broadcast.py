"""Queueing one message for many peers, all or nothing.

Either the call raises and no peer has the message, or each peer has it or is skipped for a cause of
its own. A reliable broadcast disconnects a peer that it skips, unless its version is the cause.
What this end lacks, such as room in `total_buffer`, always raises, and is checked before any stage
runs, as a stage may keep state.
"""

import logging
from collections.abc import Callable
from typing import Final

from tickwire._engine.core import Core
from tickwire._engine.outbox import CUT_SHORT, DROPPED, STAGE_FAILED, Outbox
from tickwire._engine.remote import Remote
from tickwire._errors import NotConnected, QueueFull
from tickwire._schema.pipeline import SharedWork
from tickwire_transports import UNRELIABLE, Message

_log: Final = logging.getLogger("tickwire")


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
    return broadcast_encoded(core, recipients, encoded, receipt)


def broadcast_encoded(
    core: Core, recipients: Callable[[], list[Remote] | None], encoded: Message, receipt: object
) -> int:
    stages = core.codec.stages[encoded.channel]
    shared = SharedWork(stages, encoded.data) if stages else None
    with core.lock:
        remotes = recipients()
        if remotes is None:
            return 0
        if core.closing:
            raise NotConnected("This end has closed. Nothing more can be sent from it.")
        _check_size(core, len(encoded.data), remotes)
        reliable = core.codec.deliveries[encoded.channel] < UNRELIABLE
        if reliable:
            _check_total_buffer(core, encoded, shared, len(remotes))
        if shared is None:
            return _queue(encoded, receipt, reliable, remotes, None, 0)
        return _stage_and_queue(encoded, receipt, reliable, shared, remotes)


def _queue(
    message: Message,
    receipt: object,
    reliable: bool,
    remotes: list[Remote],
    staged: list[Message | int] | None,
    index: int,
) -> int:
    """Serve the peers from `index` on. An exception, as from a signal handler, strands none."""
    count = 0
    try:
        while index < len(remotes):
            outbox = remotes[index].outbox
            if staged is not None:
                count += _conclude(outbox, message, receipt, staged[index])
            elif outbox.try_plain(message, receipt, reliable):
                count += 1
            else:
                count += _conclude(outbox, message, receipt, outbox.prepare(message, reliable))
            index += 1
    except BaseException:
        if index < len(remotes):
            remotes[index].outbox.skip(message, None, CUT_SHORT)
            _queue(message, receipt, reliable, remotes, staged, index + 1)
        raise
    return count


def _conclude(outbox: Outbox, message: Message, receipt: object, outcome: Message | int) -> int:
    if isinstance(outcome, Message):
        return outbox.queue(outcome, receipt)
    outbox.skip(message, receipt, outcome)
    return 0


def _stage_and_queue(
    message: Message, receipt: object, reliable: bool, shared: SharedWork, remotes: list[Remote]
) -> int:
    """Once one peer's stages have passed the message, it must go: they cannot be wound back."""
    outcomes: list[Message | int] = []  # for each peer, its message or why it gets none
    failure: Exception | None = None
    interrupt: BaseException | None = None
    passed = False
    for remote in remotes:
        outcome: Message | int = STAGE_FAILED
        try:
            prepared = remote.outbox.prepare(message, reliable)
            if isinstance(prepared, Message):
                staged = remote.outbox.stage(prepared, shared)
                passed = True
                outcome = DROPPED if staged is None else staged
            else:
                outcome = prepared
        except Exception as error:
            failure = failure or error
        except BaseException as error:
            if not passed or shared.foreseen:
                raise
            interrupt = error
        outcomes.append(outcome)
    if failure is not None and not passed:
        raise failure
    count = _queue(message, receipt, reliable, remotes, outcomes, 0)
    if failure is not None:
        _log.error("A stage failed for some of a broadcast's peers.", exc_info=failure)
    if interrupt is not None:
        raise interrupt
    return count


def _check_size(core: Core, size: int, remotes: list[Remote]) -> None:
    """One peer's low limit must not make the game's code raise while others can take it."""
    if size <= core.smallest_size_limit or not remotes:
        return
    if all(size > remote.connection.max_message_size for remote in remotes):
        raise remotes[0].outbox.too_large(size)


def _check_total_buffer(
    core: Core, message: Message, shared: SharedWork | None, peers: int
) -> None:
    data = message.data if shared is None else shared.result
    identical = shared is None or shared.foreseen
    send_buffer = core.config.send_buffer
    if peers and not core.endpoint.has_room_to_broadcast(data, peers, identical, send_buffer):
        raise QueueFull(core.codec.names[message.channel])
