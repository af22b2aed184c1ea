"""Browsing the games on the local network."""

from __future__ import annotations

from typing import Self, final

from tickwire import _checks as checks
from tickwire._api import setup
from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.core import Core
from tickwire._runtime.interfaces import Runtime
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire.p2p.lan._listing import Listing


class DiscoveryBase:
    __slots__ = ("_browser", "_core")

    def __init__(self, runtime: Runtime, schema: Schema | None) -> None:
        with wiring.as_listen_error():
            from tickwire.p2p.lan._browser import Browser  # most games never load it

        config = Config()
        codec = Codec(layout(schema), "client", config.max_message_size)
        socket = wiring.bind(runtime, "0.0.0.0", 0, False)
        self._core = core = Core(runtime, socket, codec, config)
        with wiring.starting(core):
            runtime.allow_broadcast(socket)
            self._browser = Browser(core)
            core.start(self._browser)

    def _listings(self) -> list[Listing]:
        with self._core.lock:
            self._core.step()
            return [] if self._core.closing else self._browser.listings()

    def _close(self) -> None:
        with self._core.lock:
            self._core.begin_close("", 0.0)
            self._core.finish_close()


@final
class Discovery(DiscoveryBase):
    """Asks the local network for games twice a second, until it is closed. Made by `discover`."""

    __slots__ = ()

    def poll(self, timeout: float = 0.0) -> list[Listing]:
        """The games that have answered in the last 3 s, up to 1,024, in the order first heard.

        While there is none, it waits up to `timeout` seconds for one.
        """
        timeout = checks.at_least("timeout", timeout, 0)
        core = self._core
        with core.lock:
            core.block(lambda: core.closing or self._browser.listings(), timeout)
            return self._listings()

    def close(self) -> None:
        """Stop asking, and release the port. Never blocks, and may be called again."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def discover(schema: Schema | None = None, *, network: setup.Simulated = None) -> Discovery:
    """Look for the servers and sessions that `advertise` on this machine's IPv4 subnets.

    Args:
        schema: Decides each listing's `compatible`.
        network: A `tickwire.testing.Network`, or one of its hosts, in place of a real socket.

    Raises:
        ConfigError: An argument cannot work.
        ListenError: No socket can be opened.
    """
    return Discovery(setup.runtime_of(network, BLOCKING_RUNTIME), schema)
