"""A message class, with the rules that a schema sets for it."""

import builtins
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from tickwire import _checks as checks
from tickwire._schema import shapes


@dataclass(frozen=True)
class MessageType:
    """A message class with its rules. A bare class in `Schema.messages` takes the defaults.

    A peer whose message is invalid, too large or sent in the wrong direction is disconnected with
    `Reason.PROTOCOL_ERROR`, and the game never sees the message.

    Attributes:
        type: A `msgspec.Struct` class or a dataclass. Its fields are validated on receipt.
        channel: The name of the channel that carries it, declared or built in. With None, each
            send method uses its built-in channel, and `send` is reliable.
        max_size: The most bytes that it may take when encoded.
        sender: Who may send it: `"any"`, `"server"` or `"client"`. In a session, the server is the
            current host.
        key: The name of an int field, such as an entity's id. In sequenced sends, each value of
            that field has a sequence of its own.
        max_rate: The most messages a second from one peer, with a burst of one second's worth.
            Beyond that, reliable messages wait, which slows their sender, and unreliable ones are
            dropped and counted.

    Raises:
        ConfigError: A value has the wrong type or is out of range, the class cannot be encoded,
            or the key is not one of its int fields.
    """

    type: builtins.type[Any]
    _: KW_ONLY
    channel: str | None = None
    max_size: int | None = None
    sender: Literal["any", "server", "client"] = "any"
    key: str | None = None
    max_rate: float | None = None

    def __post_init__(self) -> None:
        if not shapes.is_message_class(self.type):
            raise checks.refusal(
                "A message type", "a msgspec.Struct class or a dataclass", self.type
            )
        fields = checks.Fields(self, f"Message type {self.type.__name__}: ")
        fields.optional("channel", checks.name)
        fields.optional("max_size", checks.integer, 1, checks.MAX_MESSAGE_SIZE)
        fields.check("sender", checks.choice, "any", "server", "client")
        fields.optional("key", checks.name)
        fields.optional("max_rate", checks.positive)
        shapes.describe([self.type], None)
        if self.key is not None:
            shapes.check_key(self.type, self.key)
