"""A stand-in for the Agones SDK sidecar, on loopback.

Paths, methods and bodies are those of sdks/swagger/{sdk,beta}.swagger.json in the Agones
repository. The rules for keys and values are Kubernetes', after the prefix that the sidecar adds.
A request that breaks any of them gets a 400 and is kept in `violations`.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "agones.dev/sdk-"
NAME = re.compile(r"(?=.{1,63}$)[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")
COUNTERS = "/v1beta1/counters/"
STATES = {"/ready": "Ready", "/allocate": "Allocated", "/shutdown": "Shutdown"}


class Violation(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Violation(rule)


class StandIn(ThreadingHTTPServer):
    """It holds its port from the start, and refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.port = self.socket.getsockname()[1]
        self.state = "Scheduled"
        self.labels = {}
        self.annotations = {}
        self.storing = True  # while False, metadata is accepted and never stored
        self.counters = {"players": {"count": 0, "capacity": 16}}
        self.calls = []  # the path of each valid request
        self.violations = []
        self.failures = {}  # path: how many more times to answer 503
        self.on_ready = None  # if set, it runs once after Ready, whose answer is then lost
        self.awake = threading.Event()  # while clear, requests get no answer
        self.awake.set()
        self.asked = threading.Event()
        self._thread = threading.Thread(target=self.serve_forever, args=[0.005], daemon=True)

    def start(self):
        self.server_activate()
        self._thread.start()
        return self

    def stop(self):
        self.awake.set()
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()

    @property
    def health(self):
        return self.calls.count("/health")

    @property
    def players(self):
        return self.counters["players"]["count"]

    def answer(self, method, path, body):
        if self.failures.get(path):
            self.failures[path] -= 1
            return 503, {"code": 14, "message": "unavailable"}
        if (method, path) == ("GET", "/gameserver"):
            return 200, {
                "object_meta": {"labels": self.labels, "annotations": self.annotations},
                "status": {"state": self.state},
            }
        require(isinstance(body, dict), "a JSON object is required")
        if method == "POST" and (path == "/health" or path in STATES):
            require(body == {}, "the body is Empty")
            self.state = STATES.get(path, self.state)
        elif method == "PUT" and path in ("/metadata/label", "/metadata/annotation"):
            self._set_metadata(path.endswith("label"), body)
        elif method == "PATCH" and path.startswith(COUNTERS):
            return self._update_counter(path.removeprefix(COUNTERS), body)
        else:
            raise Violation("no such operation")
        return 200, {}

    def _set_metadata(self, label, body):
        require(set(body) == {"key", "value"}, "the body is a KeyValue")
        key, value = body["key"], body["value"]
        require(isinstance(key, str) and isinstance(value, str), "both are strings")
        require(NAME.fullmatch(key) and NAME.fullmatch(f"sdk-{key}"), "not a qualified name")
        require(not label or not value or NAME.fullmatch(value), "not a label value")
        if self.storing:
            (self.labels if label else self.annotations)[PREFIX + key] = value

    def _update_counter(self, name, body):
        require(body and set(body) <= {"count", "capacity", "countDiff"}, "not a counter update")
        int64 = (isinstance(each, str) and re.fullmatch(r"-?\d+", each) for each in body.values())
        require(all(int64), "an int64 is a string of digits")
        counter = self.counters.get(name)
        if counter is None:
            return 404, {"code": 5, "message": f"no counter is called {name}"}
        capacity = int(body.get("capacity", counter["capacity"]))
        count = int(body.get("count", counter["count"])) + int(body.get("countDiff", 0))
        if not 0 <= count <= capacity:
            return 400, {"code": 11, "message": "out of range"}
        counter.update(count=count, capacity=capacity)
        return 200, {"name": name, "count": str(count), "capacity": str(capacity)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sidecar = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        sidecar.asked.set()
        sidecar.awake.wait(30)
        try:
            require(self.headers["Content-Type"] == "application/json", "it consumes JSON")
            status, reply = sidecar.answer(self.command, self.path, json.loads(content or "null"))
            sidecar.calls.append(self.path)
        except (Violation, ValueError) as error:
            sidecar.violations.append(f"{self.command} {self.path} {content}: {error}")
            status, reply = 400, {"code": 3, "message": str(error)}
        if self.path == "/ready" and sidecar.on_ready:
            on_ready, sidecar.on_ready = sidecar.on_ready, None
            on_ready()
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *_):
        pass
