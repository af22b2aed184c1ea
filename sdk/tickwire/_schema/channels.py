"""Channels and their delivery guarantees."""

import copy
import enum
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from tickwire import _checks as checks
from tickwire._errors import ConfigError
from tickwire._schema.pipeline import Stage

MAX_CAPACITY = 32768


class Delivery(enum.Enum):
    """What a channel promises about its messages."""

    RELIABLE = 0
    """Exactly once, in order within the channel."""
    RELIABLE_UNORDERED = 1
    """Exactly once; a message never waits for an earlier one."""
    RELIABLE_SEQUENCED = 2
    """The newest always arrives; older ones may be skipped; none arrives after a newer one."""
    UNRELIABLE = 3
    """At most once, in any order; never resent."""
    UNRELIABLE_SEQUENCED = 4
    """At most once; none arrives after a newer one."""


UNRELIABLE = frozenset([Delivery.UNRELIABLE, Delivery.UNRELIABLE_SEQUENCED])
SEQUENCED = frozenset([Delivery.RELIABLE_SEQUENCED, Delivery.UNRELIABLE_SEQUENCED])


class Overflow(enum.Enum):
    """What a send does when its channel is at capacity. Drops count in `dropped_on_send`."""

    FAIL = 0
    """Raise `QueueFull` and queue nothing. The only choice for a reliable channel."""
    DROP_OLDEST = 1
    """Drop the oldest unsent message to make room. The default for an unreliable channel."""
    DROP_NEWEST = 2
    """Drop the message that is being sent."""


@dataclass(frozen=True)
class Channel:
    """A named stream of messages, with its own order, queue and limits. Declare it in a `Schema`.

    Both ends must agree on the name, delivery, capacity and the stages that change the wire. The
    other settings affect only the end that has them.

    Attributes:
        name: What `channel=` and `Received.channel` call it.
        delivery: Its mode: whether messages must arrive, and in what order.
        capacity: The most messages that may be unacknowledged on a reliable channel, or unsent on
            an unreliable one. From 1 to 32,768.
        overflow: What a send does at capacity. None becomes `Overflow.FAIL` on a reliable channel
            and `Overflow.DROP_OLDEST` on an unreliable one.
        resend_interval: A fixed number of seconds between resends, for a reliable channel on RUDP.
            None follows `Config.retry`.
        packet_budget: The most bytes of this channel's messages in one packet. A larger message is
            sent alone.
        max_messages_per_packet: The most of this channel's messages in one packet.
        priority: A channel with a higher priority is sent first, and equal ones take turns. No
            channel starves.
        pipeline: `Stage`s that its messages pass through, such as `Compress`. Each connection gets
            its own deep copies.
        max_age: On an unreliable channel, a message that has waited this many seconds for room on
            the path is dropped, and counted in `dropped_on_send`.

    Raises:
        ConfigError: A value has the wrong type or is out of range, a reliable channel has an
            `overflow` that drops, an unreliable one has a `resend_interval`, or a stage cannot be
            copied.
    """

    name: str
    delivery: Delivery
    _: KW_ONLY
    capacity: int = 1024
    overflow: Overflow | None = None
    resend_interval: float | None = None
    packet_budget: int | None = None
    max_messages_per_packet: int | None = None
    priority: int = 0
    pipeline: Sequence[Stage] = ()
    max_age: float = 1.0

    def __post_init__(self) -> None:
        checks.Fields(self, "Channel.").check("name", checks.name)
        title = f"Channel {self.name!r}"
        fields = checks.Fields(self, f"{title}: ")
        fields.check("delivery", checks.instance, Delivery)
        fields.check("capacity", checks.integer, 1, MAX_CAPACITY)
        fields.optional("overflow", checks.instance, Overflow)
        fields.optional("resend_interval", checks.positive)
        fields.optional("packet_budget", checks.integer, 1, checks.MAX_PACKET_BUDGET)
        fields.optional("max_messages_per_packet", checks.integer, 1)
        fields.check("priority", checks.integer, -(2**31), 2**31 - 1)
        fields.check("max_age", checks.positive)
        fields.check("pipeline", _stages)

        reliable = self.delivery not in UNRELIABLE
        if self.overflow is None:
            default = Overflow.FAIL if reliable else Overflow.DROP_OLDEST
            object.__setattr__(self, "overflow", default)
        elif reliable and self.overflow is not Overflow.FAIL:
            raise ConfigError(
                f"{title} is reliable, so it cannot drop messages as overflow={self.overflow} "
                "would. Use Overflow.FAIL, or an unreliable delivery."
            )
        if reliable and self.max_age != Channel.max_age:
            raise ConfigError(
                f"{title} is reliable, so it cannot drop messages at a max_age. Leave that out, or "
                "use an unreliable delivery."
            )
        if not reliable and self.resend_interval is not None:
            raise ConfigError(
                f"{title} is unreliable and never resends. Leave resend_interval out, or use a "
                "reliable delivery."
            )


class PrivateChannel(Channel):
    """A channel of one of tickwire's own layers. A game cannot name it, or read from it."""


def _stages(what: str, pipeline: object) -> tuple[Stage, ...]:
    stages = checks.instances(what, pipeline, Stage)
    for stage in stages:
        title = f"{what} stage {type(stage).__name__}"
        checks.flag(f"{title}.changes_wire", stage.changes_wire)
        try:
            copy.deepcopy(stage)
        except Exception as error:
            raise ConfigError(
                f"{title} cannot be copied for each connection ({error}). Keep locks, files and "
                "the like outside the stage, or give it a __deepcopy__ method."
            ) from error
    return stages


BUILT_IN = tuple(
    Channel(delivery.name.lower(), delivery, capacity=MAX_CAPACITY) for delivery in Delivery
)
