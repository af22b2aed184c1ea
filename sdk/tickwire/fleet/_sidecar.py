"""A client of the Agones SDK sidecar's REST API, which sends a value only when it has changed.

Every call blocks, so only the reporting thread makes them. Nothing is queued: a call that fails is
made again by the next report, with the value of that moment.
"""

import http.client
import json
import logging
import os
from typing import Any

from tickwire import _checks as checks

_PORT_VARIABLE = "AGONES_SDK_HTTP_PORT"
_TIMEOUT = 2.0
_MAX_REPLY_SIZE = 1 << 20
_PAST_READY = ("RequestReady", "Ready", "Reserved", "Allocated")
_KEY_PREFIX = "agones.dev/sdk-"
_PATIENCE = 10  # reports, before an annotation that does not show is worth a warning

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
        self._misses = 0

    def health(self) -> None:
        self._call("POST", "/health", {})

    def ready_once_annotated(self, key: str, value: str) -> None:
        """Send Ready if the GameServer shows this annotation.

        The sidecar only queues a write, so Ready could overtake it. Ready is sent at most once: a
        second one would free a server that has been allocated.
        """
        if self._ready or (reply := self._call("GET", "/gameserver", None)) is None:
            return
        if self._maybe_ready and _field(reply, "status", "state") in _PAST_READY:
            self._ready = True  # only the answer was lost
        elif _field(reply, "object_meta", "annotations", _KEY_PREFIX + key) == value:
            self._maybe_ready = True
            self._ready = self._call("POST", "/ready", {}) is not None
        else:
            self._reported.clear()  # a sidecar that has restarted has lost its queue
            self._misses += 1
            if self._misses == _PATIENCE:
                self._warn_once(key, f"has not stored the annotation {key!r}, so Ready must wait")

    def shutdown(self) -> bool:
        return self._call("POST", "/shutdown", {}) is not None

    def set_metadata(self, kind: str, key: str, value: str) -> bool:
        """`kind` is "label" or "annotation". Returns whether the sidecar took the value."""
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


def _field(game_server: bytes, *path: str) -> object:
    try:
        found: Any = json.loads(game_server)
        for name in path:
            found = found[name]
        return found
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
