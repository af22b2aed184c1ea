"""What a connection is told when it is made. The SDK has checked every value."""

from typing import Final, final

from tickwire_transports.wire import NEVER

RELIABLE: Final = 0
RELIABLE_UNORDERED: Final = 1
RELIABLE_SEQUENCED: Final = 2
UNRELIABLE: Final = 3
UNRELIABLE_SEQUENCED: Final = 4

FAIL: Final = 0
DROP_OLDEST: Final = 1
DROP_NEWEST: Final = 2

UNLIMITED: Final = 1 << 60
MAX_UNRELIABLE: Final = 65_536
STAGE_SLACK: Final = 1024  # how far a pipeline may grow a message past the size limit

SMALL_SIZE: Final = 4096
"""A message this small has room reserved, and never queues behind a larger unordered one."""

SHARED_SIZE: Final = 16 << 10
"""A larger message always goes in fragments, so a broadcast holds it, and counts it, once."""

_MIN_COUNTED_WAIT: Final = 0.1
_SHORT_RESEND_INTERVAL: Final = 0.1
_RECOVERY_TIME: Final = 5.0  # after an outage, for a resend and its ack to get through


def small_reserve(send_buffer: int) -> int:
    """How much a lane may queue in small messages when the buffers are full."""
    return min(64 << 10, send_buffer // 16)


def needs_immediate_acks(resend_interval: float) -> bool:
    """Whether a fixed resend interval is so short that a delayed ack could arrive after it."""
    return 0 < resend_interval < _SHORT_RESEND_INTERVAL


@final
class ChannelSpec:
    def __init__(
        self,
        delivery: int,
        capacity: int = UNLIMITED,
        overflow: int = FAIL,
        resend_interval: float = 0.0,
        bytes_per_packet: int = UNLIMITED,
        messages_per_packet: int = UNLIMITED,
        priority: int = 0,
        max_age: float = 1.0,
    ) -> None:
        self.delivery = delivery
        self.reliable = delivery < UNRELIABLE
        self.sequenced = delivery in (RELIABLE_SEQUENCED, UNRELIABLE_SEQUENCED)
        self.capacity = capacity
        self.overflow = overflow
        self.resend_interval = resend_interval  # 0: the connection's schedule
        self.bytes_per_packet = bytes_per_packet
        self.messages_per_packet = messages_per_packet
        self.priority = priority
        self.max_age = max_age


@final
class Backoff:
    """The waits between resends. A `first` of 0 means "from the measured round trip"."""

    def __init__(self, first: float, longest: float, count: int, linear: bool) -> None:
        self.first = first
        self.longest = longest
        self.count = count
        self.linear = linear

    def wait(self, timeouts: int, pto: float) -> float:
        """How long to wait for an ack after `timeouts` timeouts in a row."""
        first = self.first or pto
        factor = timeouts + 1 if self.linear else 1 << min(timeouts, 40)
        return max(first, min(first * factor, self.longest))

    def total_wait(self, pto: float) -> float:
        """The sum of all the waits: how long reliable data may go without an ack."""
        if self.count == UNLIMITED:
            return NEVER
        first = self.first or max(pto, _MIN_COUNTED_WAIT)
        longest = max(first, self.longest)
        waits = self.count + 1
        if self.linear:
            growing = min(waits, int(longest / first))
            return first * growing * (growing + 1) / 2 + longest * (waits - growing)
        total = 0.0
        while waits and first < longest:
            total += first
            first *= 2
            waits -= 1
        return total + longest * waits


@final
class Settings:
    def __init__(
        self,
        *,
        channels: list[ChannelSpec],
        backoff: Backoff,
        silence_timeout: float,
        interrupt_after: float,
        connect_timeout: float,
        redundancy: bool,
        packet_budget: int,
        burst: int,
        max_message_size: int,
        send_buffer: int,
        receive_buffer: int,
        total_buffer: int,
        max_peers: int,
    ) -> None:
        self.channels = channels
        self.backoff = backoff
        self.silence_timeout = silence_timeout
        # A lack of progress that is shorter than this may be an outage that should be survived.
        self.longest_outage = silence_timeout + _RECOVERY_TIME
        self.min_stall = 0.0  # no `MAX_RETRIES` comes sooner, whatever `backoff` says
        self.interrupt_after = interrupt_after
        self.keep_alive = min(interrupt_after / 3, silence_timeout / 4, 5.0)
        self.connect_timeout = connect_timeout
        self.redundancy = redundancy
        self.packet_budget = packet_budget
        self.burst = burst
        self.max_message_size = max_message_size
        self.send_buffer = send_buffer
        self.total_buffer = total_buffer
        self.relayed: Settings | None = None  # for a handshake that comes through a relay

        # At most half of a receive buffer is set aside as windows: one for each reliable lane, and
        # one for all unreliable messages. The rest is for window extensions.
        windows = 1 + sum(
            2 if spec.delivery == RELIABLE_UNORDERED else 1 for spec in channels if spec.reliable
        )
        reserved = min(receive_buffer, total_buffer // max_peers) // 2
        self.window = max(2 << 10, min(reserved // windows, 256 << 10))
        self.extendable = max(receive_buffer - self.window * windows, receive_buffer // 2)
        # How far past its credit a WANT may reach, to cover several messages. A WANT is granted
        # whole, so it should fit in one peer's share of the total.
        self.lookahead = min(receive_buffer // 2, total_buffer // 32, 4 << 20)
