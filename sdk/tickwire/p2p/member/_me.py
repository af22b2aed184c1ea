"""A member as a peer of its own, over a connection that leads back to itself."""

from tickwire._engine.core import Core
from tickwire._engine.wiring import settings_for
from tickwire._schema.codec import Codec

_LINGER = 0.1


class Me:
    """It is no audience of a broadcast, and has neither `Connected` nor `Disconnected`."""

    def __init__(self, core: Core, own_id: int, user: object, rejoined: bool) -> None:
        config, layout = core.config, core.codec.layout
        connection = core.endpoint.dial_self(settings_for(config, layout, 1, config.retry))
        connection.greet(b"", core.time())
        connection.open()
        self._core = core
        self._codec = Codec(
            layout, "client", config.max_message_size, config.check_sends is not False
        )
        self.remote = core.admit(connection, own_id, "any", user)
        self.remote.stand_for_self(self._codec)
        self.remote.rejoined = rejoined

    def become_host(self) -> None:
        """The host sends others what a server may. As it also plays, it sends itself anything."""
        self._core.codec.side = "server"
        self._codec.side = "any"

    def close(self) -> None:
        self.remote.connection.close("", self._core.time() + _LINGER)
