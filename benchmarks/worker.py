"""One process of a run: a server, a client (or a crowd of them), or the relay.

It is told its job, says when it is connected, is held, is told when to start, reports, and is told
to stop. Unless held it polls its endpoints, since the other end may still need acks or resends.
"""

import contextlib
import importlib
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial

from . import relay
from .adapters import Endpoint, Options
from .control import Control, Report, Timing
from .home import FRAME, Game
from .workloads import ROLES, Side

HANDSHAKES_AT_ONCE = 8
LIFETIME_MARGIN = 300  # seconds after which a worker ends even if the harness was killed


def serve_until(endpoints: list[Endpoint], done: Callable[[], bool], pause: float = 0.002) -> None:
    while not done():
        if len(endpoints) == 1:
            endpoints[0].poll(pause)
            continue
        for endpoint in endpoints:
            endpoint.poll(0)
            endpoint.flush()
        time.sleep(pause)


def run_endpoints(control: Control, job: Report) -> None:
    adapter = importlib.import_module(f"{__package__}.adapters.{job['adapter']}")
    options = Options(**job["options"])
    game = job["game"] and Game(**job["game"])
    server_role, client_role = (game.server, game.clients) if game else ROLES[options.workload]
    endpoints: list[Endpoint] = []

    def connect(count: int) -> None:
        wanted = len(endpoints) + count
        while missing := min(wanted - len(endpoints), HANDSHAKES_AT_ONCE):
            wave = [adapter.Client(options, target["port"], target["pin"]) for _ in range(missing)]
            serve_until(wave, lambda wave=wave: all(client.peers for client in wave), 0.0005)
            for client in wave:
                client.flush()  # the last flight of its handshake
            endpoints.extend(wave)

    if job["role"] == "server":
        server = adapter.Server(options)
        endpoints.append(server)
        control.send({"port": server.port, "pin": server.pin})
        serve_until(endpoints, lambda: len(server.peers) == options.clients)
    else:
        target = control.receive()
        connect(target["count"])
    control.send({"version": adapter.version()})

    idle = partial(serve_until, pause=2 * FRAME) if game else serve_until  # dozens wait at once
    idle(endpoints, control.ready)
    # No polling from here to the start, or it could swallow the first messages of the run.
    control.send(control.receive())
    timing = Timing(**control.receive())
    time.sleep(max(timing.start - time.monotonic(), 0.0))
    if job["role"] == "server":
        control.send(server_role(Side(endpoints, timing)))
    else:
        control.send(client_role(Side(endpoints, timing, connect)))
    with contextlib.suppress(ConnectionError):  # the other end may be told to stop first
        idle(endpoints, control.ready)


def main() -> None:
    control = Control(int(sys.argv[1]))
    job = control.receive()
    signal.alarm(int(job["seconds"]) + LIFETIME_MARGIN)
    try:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft < 8192:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard), hard))
        if job["role"] == "relay":
            relay.run(control, relay.Path(**job["path"]), job["seed"], job["ports"])
        else:
            run_endpoints(control, job)
    except Exception as error:
        control.send({"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()})


if __name__ == "__main__":
    main()
