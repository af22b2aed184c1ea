"""Browsing the games on the local network, or at a rendezvous."""

from __future__ import annotations

from typing import Self, final

from tickwire import _checks as checks
from tickwire._api import setup
from tickwire._api.dropping import WarnsIfDropped
from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.core import Core
from tickwire._errors import ConnectError
from tickwire._runtime.interfaces import Runtime
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire.p2p.lan._listing import Listing


class DiscoveryBase(WarnsIfDropped):
    __slots__ = ("_browser", "_core")

    def __init__(self, runtime: Runtime, schema: Schema | None, rendezvous: str | None) -> None:
        with wiring.as_listen_error():  # most games never load these
            from tickwire.p2p.lan._browser import Browser
            from tickwire.p2p.rendezvous._arguments import bind_to_reach
            from tickwire.p2p.rendezvous._browser import PublicBrowser

        config = Config()
        codec = Codec(layout(schema), "client", config.max_message_size)
        node = setup.rendezvous_of(rendezvous, False, config)
        if node is None:
            socket = wiring.bind(runtime, "0.0.0.0", 0, False)
        else:
            socket = bind_to_reach(runtime, node)
        self._core = core = Core(runtime, socket, codec, config)
        self._browser: Browser | PublicBrowser
        with wiring.starting(core):
            if node is None:
                runtime.allow_broadcast(socket)
            self._browser = Browser(core) if node is None else PublicBrowser(core, node)
            core.start(self._browser)

    def _listings(self) -> list[Listing]:
        with self._core.lock:
            self._core.step()
            if self._core.closing:
                return []
            if (failure := self._browser.failure) is not None:
                raise ConnectError(failure.reason, failure.detail)
            return self._browser.listings()

    def _close(self) -> None:
        with self._core.lock:
            self._core.begin_close("", 0.0)
            self._core.finish_close()


@final
class Discovery(DiscoveryBase):
    """Keeps a list of games up to date, until it is closed. Made by `discover`."""

    __slots__ = ()

    def poll(self, timeout: float = 0.0) -> list[Listing]:
        """Return the games that are listed now. If there are none, wait up to `timeout` seconds.

        On a LAN, these are the games that have answered in the last 3 s: up to 1,024, in the order
        in which they were first heard. At a rendezvous, they are the newest 100, with at most four
        from one address. While the rendezvous does not answer, the list is empty, and that is
        logged.

        Raises:
            ConnectError: The rendezvous is too old for listings, or does not have the invite's key.
        """
        timeout = checks.at_least("timeout", timeout, 0)
        core, browser = self._core, self._browser
        with core.lock:
            core.block(lambda: core.closing or browser.failure or browser.listings(), timeout)
            return self._listings()

    def close(self) -> None:
        """Stop searching, and release the port. Never blocks, and may be called again."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def discover(
    schema: Schema | None = None, *, rendezvous: str | None = None, network: setup.Simulated = None
) -> Discovery:
    """Start looking for the servers and sessions that have called `advertise`. Never blocks.

    By default it searches this machine's IPv4 subnets. Call `poll` on the result to get the games.

    Args:
        schema: Your game's schema, from which each listing's `compatible` is worked out.
        rendezvous: The invite of a rendezvous to ask instead. It lists the public games whose
            schema has the same name as yours.
        network: For tests: a `tickwire.testing.Network`, or one of its hosts, to use in place of a
            real socket.

    Raises:
        ConfigError: An argument is invalid.
        ListenError: No socket can be opened.
    """
    return Discovery(setup.runtime_of(network, BLOCKING_RUNTIME), schema, rendezvous)
