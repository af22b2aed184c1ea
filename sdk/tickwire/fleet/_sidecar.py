"""A client of the Agones SDK sidecar's REST API, which sends a value only when it has changed.

Every call blocks, so only the reporting thread makes them. Nothing is queued: a call that fails is
made again by the next report, with the value of that moment.
"""

import http.client
import json
import logging
import os

from tickwire import _checks as checks

_PORT_VARIABLE = "AGONES_SDK_HTTP_PORT"
_TIMEOUT = 2.0
_MAX_REPLY_SIZE = 1 << 20
_PAST_READY = ("RequestReady", "Ready", "Reserved", "Allocated")

_log = logging.getLogger("tickwire")


class Unreachable(Exception):
    """The sidecar gave no answer, so the rest of this report would get none either."""


def find_sidecar() -> "Sidecar | None":
    """The one that the environment names, if any. Raises `ConfigError`."""
    text = os.environ.get(_PORT_VARIABLE, "").strip()
    if not text:
        _log.info("%s is not set, so nothing is reported to Agones.", _PORT_VARIABLE)
        return None
    if not (text.isdecimal() and len(text) <= 5 and 0 < int(text) < 65536):
        raise checks.refusal(_PORT_VARIABLE, "a port from 1 to 65535", text)
    return Sidecar(int(text))


class Sidecar:
    """Each method may raise `Unreachable`. A failure that keeps recurring is logged once."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._reported: dict[tuple[str, str], str] = {}
        self._warned: set[str] = set()
        self._ready = False
        self._maybe_ready = False

    def health(self) -> None:
        self._call("POST", "/health", {})

    def ready(self) -> None:
        """Send Ready at most once: a second one would free a server that has been allocated."""
        if self._maybe_ready and not self._ready:  # perhaps only the answer was lost
            reply = self._call("GET", "/gameserver", None)
            if reply is None:
                return
            self._ready = _state(reply) in _PAST_READY
        if not self._ready:
            self._maybe_ready = True
            self._ready = self._call("POST", "/ready", {}) is not None

    def shutdown(self) -> bool:
        return self._call("POST", "/shutdown", {}) is not None

    def set_metadata(self, kind: str, key: str, value: str) -> bool:
        """`kind` is "label" or "annotation". Returns whether the sidecar has the value."""
        return self._set("PUT", f"/metadata/{kind}", key, value, {"key": key, "value": value})

    def set_counter(self, name: str, count: int) -> bool:
        # The API's 64-bit integers are JSON strings.
        return self._set(
            "PATCH", f"/v1beta1/counters/{name}", "", str(count), {"count": str(count)}
        )

    def _set(self, method: str, path: str, key: str, value: str, body: dict[str, str]) -> bool:
        if self._reported.get((path, key)) != value:
            self._reported.pop((path, key), None)  # without an answer, it may hold either value
            if self._call(method, path, body) is None:
                return False
            self._reported[path, key] = value
        return True

    def _call(self, method: str, path: str, body: dict[str, str] | None) -> bytes | None:
        """The reply, or None if the sidecar refused."""
        # Unlike urllib, http.client follows neither proxy variables nor redirects.
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=_TIMEOUT)
        try:
            content = None if body is None else json.dumps(body).encode()
            connection.request(method, path, content, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                reply = response.read(_MAX_REPLY_SIZE)
        except (OSError, http.client.HTTPException) as error:
            self._warn_once("", f"does not answer on port {self._port}: {checks.shown(error)}")
            raise Unreachable from error
        finally:
            connection.close()
        self._warned.discard("")
        if response.status != 200:
            said = checks.shown(reply.decode(errors="replace"))
            self._warn_once(path, f"refused {method} {path} with {response.status}: {said}")
            return None
        self._warned.discard(path)
        return reply

    def _warn_once(self, subject: str, trouble: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            _log.warning("The Agones sidecar %s. Trying again.", trouble)


def _state(game_server: bytes) -> object:
    try:
        return json.loads(game_server)["status"]["state"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
