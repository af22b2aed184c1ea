"""Running the command, and a game server for it to talk to."""

import contextlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import pytest

import tickwire as tw
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import main
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._node import Rendezvous


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """All that was printed, however it was wrapped or boxed."""
        return " ".join(f"{self.out} {self.err}".replace("│", " ").replace("|", " ").split())


def tickwire(*arguments):
    """Run the command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as leaving,
    ):
        main(list(map(str, arguments)))
    return Outcome(leaving.value.code, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def python(*arguments, **options):
    """A process of its own, for a minute and a half at most."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *map(str, arguments)]
    with contextlib.ExitStack() as cleanup:
        if sys.platform == "win32":
            ctrl_c = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "ctrl-c")
            variables = options["env"] = dict(options.get("env", os.environ))
            paths = [str(Path(__file__).with_name("ctrl_c")), variables.get("PYTHONPATH", "")]
            variables.update(PYTHONPATH=os.pathsep.join(paths), CTRL_C_FILE=str(ctrl_c))
        else:  # a shell's background job inherits an ignored Ctrl-C
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        child = subprocess.Popen(command, text=True, bufsize=1, **pipes, **options)
        cleanup.enter_context(child)
        if sys.platform == "win32":
            child.send_signal = lambda _: ctrl_c.touch()
        watchdog = threading.Timer(90, child.kill)
        watchdog.start()
        try:
            yield child
        finally:
            watchdog.cancel()
            child.kill()


def interrupt(child, number=signal.SIGINT):
    if number != signal.SIGINT and sys.platform == "win32":
        pytest.skip("Windows has no SIGTERM that a process can handle")
    child.send_signal(number)
    out, err = child.communicate()
    return Outcome(child.returncode, out, err)


@contextlib.contextmanager
def deaf_port():
    """A UDP port on loopback that never answers, as one behind a firewall does not."""
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield deaf.getsockname()[1]


def rendezvous(web=None, **limits):
    """A rendezvous on a thread."""
    node = Rendezvous(BLOCKING_RUNTIME, "127.0.0.1:0", limits=Limits(**limits), web=web)
    return contextlib.closing(node)


@contextlib.contextmanager
def game(schema=None, **options):
    """An echo server on a thread. Gives the server, and the list of its events."""
    with echoing(tw.listen("127.0.0.1:0", schema, **options)) as both:
        yield both


@contextlib.contextmanager
def echoing(server):
    """The same for any server or session, which it closes."""
    events, stop = [], threading.Event()

    def serve():
        while not stop.is_set():
            for event in server.poll(timeout=0.01):
                events.append(event)
                if isinstance(event, tw.Received):
                    with contextlib.suppress(tw.NotConnected):
                        event.peer.send(event.message)

    with server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server, events
        finally:
            stop.set()
            thread.join()
