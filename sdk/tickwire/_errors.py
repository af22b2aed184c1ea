"""Every error that the library raises."""

from tickwire_transports import SENTENCES, Reason


class Error(Exception):
    """The base of all of tickwire's errors."""


class ConfigError(Error, ValueError):
    """A setting, schema, address or key file is invalid. The text says which, and why."""


class ListenError(Error, OSError):
    """The address could not be bound, or the process is out of descriptors or threads.

    `errno` is the system's error number. The call that raised this has left nothing open.
    """


class ConnectError(Error):
    """A connection could not be made.

    Attributes:
        reason: Why, as a `Reason` for your code to test.
        detail: Why, as a sentence to show the player.
        code: The `code` of the server's `Reject`, or 0.
        version: With `SCHEMA_MISMATCH`, the `version` of the other end's schema. It is None for
            other reasons, or if that end has no schema.
    """

    def __init__(
        self, reason: Reason, detail: str = "", code: int = 0, *, version: int | None = None
    ) -> None:
        super().__init__(reason, detail, code)
        self.reason = reason
        self.detail = detail or SENTENCES[reason]
        self.code = code
        self.version = version

    def __str__(self) -> str:
        return f"{self.detail} ({self.reason.name})"


class Reject(Error):
    """Raise this in `authenticate` to refuse a login. The client sees `detail` and `code`."""

    def __init__(self, detail: str = "", code: int = 0) -> None:
        if not isinstance(detail, str):
            raise ConfigError(f"Reject's detail must be a str, not {type(detail).__name__}.")
        if not isinstance(code, int) or not -(2**63) <= code < 2**63:
            raise ConfigError(f"Reject's code must be an int of at most 64 bits, not {code!r}.")
        super().__init__(detail, code)
        self.detail = detail
        self.code = int(code)

    def __str__(self) -> str:
        return self.detail


class RequestError(Error):
    """A request has no reply: it was refused, it timed out, or the peer disconnected."""


class UsageError(Error, RuntimeError):
    """A call was made where it cannot work, such as a `poll` inside a `poll`."""


class SendError(Error):
    """The base of the errors that refuse a send. Nothing was queued, and the connection is fine."""


class MessageTooLarge(SendError):
    """The encoded message is `size` bytes, which is over the `limit`."""

    def __init__(self, size: int, limit: int, advice: str = "Split it up.") -> None:
        super().__init__(size, limit, advice)
        self.size = size
        self.limit = limit

    def __str__(self) -> str:
        return f"The message is {self.size:,} bytes and the limit is {self.limit:,}. {self.args[2]}"


class QueueFull(SendError):
    """The channel named `channel`, or the send buffer, is full. Poll, and send again later."""

    def __init__(self, channel: str) -> None:
        super().__init__(channel)
        self.channel = channel

    def __str__(self) -> str:
        return (
            f"Channel {self.channel!r} has no room: the other end or the path is not keeping up. "
            "Poll and send it again later, or raise the channel's capacity or Config.send_buffer."
        )


class UnknownMessage(SendError):
    """The message's type is undeclared, may not be sent by this end, or cannot be encoded."""


class InvalidMessage(UnknownMessage):
    """The message holds a value that cannot be encoded, or that the receiver would refuse.

    The text names the type and the field. See `Config.check_sends`.
    """


class WrongChannel(SendError):
    """No channel has that name, or the channel's delivery does not match the send method."""


class NotConnected(SendError):
    """The connection is not made yet, or this end has closed it."""
