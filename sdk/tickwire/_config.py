"""An endpoint's settings."""

from dataclasses import dataclass, field
from typing import Literal

from tickwire import _checks as checks
from tickwire._errors import ConfigError
from tickwire._link import Link


@dataclass(frozen=True)
class RetryPolicy:
    """When reliable data is sent again, and when to give up on the peer.

    `RetryPolicy(0.3, 1.0, 5)` waits 0.3, 0.6, 1, 1 and 1 s before its five resends. After 1 s more
    it gives up, at 4.9 s. The count restarts whenever reliable data is acknowledged.

    With every field at its default, the policy never gives up before `Config.silence_timeout` does.

    Attributes:
        min_interval: Seconds before the first resend. None takes it from the measured round trip.
        max_interval: The longest wait between resends. Equal to `min_interval`, it fixes the wait.
        max_count: When this many resends have timed out, the peer is disconnected with
            `Reason.MAX_RETRIES`. None never gives up.
        backoff: `"exponential"` doubles the wait each time; `"linear"` adds `min_interval`.

    Raises:
        ConfigError: A value has the wrong type or is out of range, or `min_interval` is above
            `max_interval`.
    """

    min_interval: float | None = None
    max_interval: float = 1.0
    max_count: int | None = 30
    backoff: Literal["exponential", "linear"] = "exponential"

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "RetryPolicy.")
        fields.optional("min_interval", checks.positive)
        fields.check("max_interval", checks.positive)
        fields.optional("max_count", checks.integer, 0)
        fields.check("backoff", checks.choice, "exponential", "linear")
        if self.min_interval is not None and self.min_interval > self.max_interval:
            raise ConfigError(
                f"RetryPolicy.min_interval ({self.min_interval:g} s) is above max_interval "
                f"({self.max_interval:g} s). Lower the one or raise the other."
            )


@dataclass(frozen=True)
class Config:
    """An endpoint's settings. The two ends of a connection need not agree on them.

    Times are seconds and sizes are bytes. Buffers are limits, not allocations. A config is
    immutable: `dataclasses.replace` makes a variant.

    Attributes:
        retry: When reliable data is resent, and when to give up.
        p2p_retry: The same, for connections between a session's members. None means `retry`.
        silence_timeout: A peer that is silent this long is disconnected with `Reason.TIMEOUT`.
            None lifts the limit, for debugging.
        connect_timeout: How long connecting may take, the login included.
        interrupt_after: A peer that is silent this long causes an `Interrupted` event. None turns
            that event off.
        background: Whether the service thread keeps connections going while the game is not
            polling.
        redundancy: Whether, on a lossy path, small reliable messages are repeated before they are
            known to be lost. It spends bandwidth to save a round trip.
        simulate: A simulated bad link to put on this endpoint's datagrams, in both directions.
        packet_budget: The largest UDP payload to send, from 256 to 9,000. QUIC needs at least
            1,200. RUDP falls back to smaller packets on a path that drops large ones.
        max_packets_per_flush: The most packets that are sent to one peer in one burst.
        max_message_size: The largest encoded message, up to 32 MiB. The lower of the two ends'
            values applies.
        send_buffer: The most bytes that may be queued for one peer. Beyond it, a reliable send
            raises `QueueFull`.
        receive_buffer: The most bytes received from one peer that `poll` has not yet returned.
        total_buffer: The most bytes buffered for all peers together, in each direction.
        check_sends: Whether a send validates its message as the receiver will, and raises
            `InvalidMessage` if it is invalid. With None, servers and session members check, and
            clients do not.
        upload_limit: The most bytes a second that the whole endpoint sends, at least 1,000. Its
            peers share that fairly. Use it to leave room for other programs: you do not need it for
            low delay.

    Raises:
        ConfigError: A value has the wrong type or is out of range, or a buffer is smaller than
            `max_message_size`, so that a message could wait for ever.
    """

    retry: RetryPolicy = field(default_factory=RetryPolicy)
    p2p_retry: RetryPolicy | None = None
    silence_timeout: float | None = 20.0
    connect_timeout: float = 10.0
    interrupt_after: float | None = 2.0
    background: bool = True
    redundancy: bool = True
    simulate: Link | None = None
    packet_budget: int = 1200
    max_packets_per_flush: int = 64
    max_message_size: int = 32 << 20
    send_buffer: int = 64 << 20
    receive_buffer: int = 64 << 20
    total_buffer: int = 1 << 30
    check_sends: bool | None = None
    upload_limit: float | None = None

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Config.")
        fields.optional("upload_limit", checks.at_least, 1000)
        fields.check("retry", checks.instance, RetryPolicy)
        fields.optional("p2p_retry", checks.instance, RetryPolicy)
        fields.optional("silence_timeout", checks.positive)
        fields.check("connect_timeout", checks.positive)
        fields.optional("interrupt_after", checks.positive)
        fields.check("background", checks.flag)
        fields.check("redundancy", checks.flag)
        fields.optional("simulate", checks.instance, Link)
        fields.check("packet_budget", checks.integer, 256, checks.MAX_PACKET_BUDGET)
        fields.check("max_packets_per_flush", checks.integer, 1)
        fields.check("max_message_size", checks.integer, 1, checks.MAX_MESSAGE_SIZE)
        fields.optional("check_sends", checks.flag)
        for buffer in ("send_buffer", "receive_buffer", "total_buffer"):
            fields.check(buffer, checks.integer, 1)
            size = getattr(self, buffer)
            if size < self.max_message_size:
                raise ConfigError(
                    f"Config.{buffer} ({size:,} bytes) could never hold a message of "
                    f"max_message_size ({self.max_message_size:,} bytes). Lower max_message_size "
                    f"too, to {size:,} or less, or raise {buffer}."
                )
