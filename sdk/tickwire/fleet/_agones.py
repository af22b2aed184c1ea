"""A server's life under Agones: ready, healthy, draining, shut down.

Invariants:
- One thread makes every call to the sidecar, and holds no lock meanwhile.
- `drain` only sets attributes, so a signal handler may run it in the middle of anything.
- Ready is sent only after the GameServer shows the fingerprint and a liveness check has passed.
- Shutdown is sent only after the server has closed, or at exit, as Agones then deletes the pod.
"""

import asyncio
import atexit
import contextlib
import os
import re
import signal
import threading
import time
from typing import Self, final

from tickwire import _checks as checks
from tickwire._api.blocking import Server
from tickwire._errors import UsageError
from tickwire.aio import Server as AsyncServer
from tickwire.aio._loop import LoopRuntime
from tickwire.fleet._liveness import LoopLiveness, PollLiveness
from tickwire.fleet._sidecar import Sidecar, Unreachable, find_sidecar

_CLOSE_DETAIL = "The server is shutting down."
_LINGER = 2.0
_SHUTDOWN_TIMEOUT = 3.0
_CHECK_INTERVAL = 0.1
_COUNTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


@final
class Agones:
    """Reports a server's state to Agones until it closes. On SIGTERM, it calls `drain`.

    It returns at once; a thread of its own talks to the sidecar on `AGONES_SDK_HTTP_PORT`, and
    retries. Where that variable is not set, it reports nothing and still drains.

    Use it in `with`, or in `async with` for a server of `tickwire.aio`. Leaving the block closes
    the server, reports the shutdown and restores the SIGTERM handler, within about 5 seconds.

    Args:
        server: A server that is listening.
        counter: The Agones Counter that gets the number of peers, or None for none.
        drain_timeout: How long players may stay once a drain has begun.
        interval: Seconds between reports. Keep it well under the Fleet's `health.periodSeconds`.
        handle_sigterm: If False, leave SIGTERM to the game, which can call `drain` itself.

    Raises:
        ConfigError: An argument, or `AGONES_SDK_HTTP_PORT`, is invalid.
        UsageError: The server has closed, or `handle_sigterm` is set outside the main thread.
    """

    def __init__(
        self,
        server: Server | AsyncServer,
        *,
        counter: str | None = "players",
        drain_timeout: float = 20.0,
        interval: float = 1.0,
        handle_sigterm: bool = True,
    ) -> None:
        if not isinstance(server, Server | AsyncServer):
            raise checks.refusal("server", "a tickwire.Server or a tickwire.aio.Server", server)
        if counter is not None and not _COUNTER_NAME.fullmatch(checks.name("counter", counter)):
            raise checks.refusal("counter", "a name of letters, digits, '-', '_' and '.'", counter)
        self._server = server
        self._core = core = server._core
        self._seats = server._parts.role.seats
        self._counter = counter
        self._drain_timeout = checks.at_least("drain_timeout", drain_timeout, 0)
        self._interval = checks.positive("interval", interval)
        self._check_interval = min(_CHECK_INTERVAL, self._interval / 2)
        self._drain_until: float | None = None
        self._exiting = False  # the process is exiting, whether the server has closed or not
        self._pid = os.getpid()
        if core.closing:
            raise UsageError("The server has closed. Give Agones one that is listening.")
        sidecar = find_sidecar()

        self._former_handler = None
        if checks.flag("handle_sigterm", handle_sigterm):
            if threading.current_thread() is not threading.main_thread():
                raise UsageError(
                    "Only the main thread can handle SIGTERM. Make Agones there, or pass "
                    "handle_sigterm=False and call drain() yourself."
                )
            former = signal.signal(signal.SIGTERM, self._handle_sigterm)
            self._former_handler = former or signal.SIG_DFL
        self._loop = core.runtime.loop if isinstance(core.runtime, LoopRuntime) else None
        self._liveness = (
            LoopLiveness(core, self._loop, self._check_interval)
            if self._loop
            else PollLiveness(core)
        )
        self._thread = threading.Thread(
            target=self._run, args=[sidecar], name="tickwire-agones", daemon=True
        )
        self._thread.start()
        atexit.register(self._handle_exit)

    @property
    def running(self) -> bool:
        """True until the server has closed and `poll` has returned its last event."""
        with self._core.lock:
            return not self._core.released or self._core.has_events()

    @property
    def draining(self) -> bool:
        """True once SIGTERM has come, or `drain` has been called."""
        return self._drain_until is not None

    def drain(self) -> None:
        """Refuse new clients, and close the server once it is empty, or after `drain_timeout`.

        It never blocks. Any thread or signal handler may call it, any number of times.
        """
        self._server.accepting = False
        if self._drain_until is None:
            self._drain_until = time.monotonic() + self._drain_timeout

    def __enter__(self) -> Self:
        if self._loop is not None:
            self._remove_handlers()
            raise UsageError("This server belongs to an event loop. Use `async with`.")
        return self

    def __exit__(self, *exception: object) -> None:
        assert isinstance(self._server, Server)
        try:
            self._server.close(_CLOSE_DETAIL, linger=_LINGER)
            self._finish()
        finally:
            self._remove_handlers()

    async def __aenter__(self) -> Self:
        if self._loop is None:
            self._remove_handlers()
            raise UsageError("This server is not one of tickwire.aio. Use a plain `with`.")
        return self

    async def __aexit__(self, *exception: object) -> None:
        assert isinstance(self._server, AsyncServer)
        try:
            await self._server.close(_CLOSE_DETAIL, linger=_LINGER)
            await asyncio.to_thread(self._finish)
        finally:
            self._remove_handlers()

    def _handle_sigterm(self, number: int, frame: object) -> None:
        if os.getpid() == self._pid:
            self.drain()
        else:  # a forked worker has inherited the handler, and SIGTERM must still end it
            signal.signal(number, self._former_handler)
            signal.raise_signal(number)

    def _handle_exit(self) -> None:
        if os.getpid() == self._pid:
            self._finish()

    def _finish(self) -> None:
        self._exiting = True
        self._thread.join(_SHUTDOWN_TIMEOUT)

    def _remove_handlers(self) -> None:
        atexit.unregister(self._handle_exit)
        if signal.getsignal(signal.SIGTERM) == self._handle_sigterm:
            signal.signal(signal.SIGTERM, self._former_handler)

    # The rest runs on the reporting thread.

    def _run(self, sidecar: Sidecar | None) -> None:
        report_at = time.monotonic()
        closed = False
        while not (self._core.released or self._exiting):
            now = time.monotonic()
            if not closed and self._drained(now):
                closed = True
                self._close_server()
            if sidecar is not None and now >= report_at:
                report_at = now + self._interval
                with contextlib.suppress(Unreachable):
                    self._report(sidecar)
            time.sleep(self._check_interval)
        give_up_at = time.monotonic() + _SHUTDOWN_TIMEOUT
        while sidecar is not None and time.monotonic() < give_up_at:
            with contextlib.suppress(Unreachable):
                if sidecar.shutdown():
                    return
            time.sleep(self._check_interval)

    def _drained(self, now: float) -> bool:
        # `remotes` also holds those who have been admitted but not yet reported to the game.
        until, empty = self._drain_until, not (self._core.remotes or self._seats.absent_count())
        return until is not None and (now >= until or empty)

    def _close_server(self) -> None:
        if self._loop is None:
            self._server._begin_close(_CLOSE_DETAIL, _LINGER)
            return
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._server._begin_close, _CLOSE_DETAIL, _LINGER)

    def _report(self, sidecar: Sidecar) -> None:
        server = self._server
        alive = self._liveness.check()
        if alive:
            sidecar.health()
        has_fingerprint = sidecar.set_metadata("annotation", "fingerprint", server.fingerprint)
        sidecar.set_metadata("label", "accepting", "true" if server.accepting else "false")
        if self._counter is not None:
            sidecar.set_counter(self._counter, len(self._core.connected))
        if alive and has_fingerprint and server.accepting:
            sidecar.ready_once_annotated("fingerprint", server.fingerprint)
