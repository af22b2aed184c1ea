"""Running the command, and a game server for it to talk to."""

import contextlib
import io
import json
import signal
import subprocess
import sys
import threading
from typing import NamedTuple

import pytest

import tickwire as tw
from tickwire.cli import main

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT to a process")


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
        return " ".join(f"{self.out} {self.err}".replace("│", " ").split())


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
    """A process of its own, for half a minute at most."""
    if sys.platform != "win32":  # a shell's background job inherits an ignored Ctrl-C
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, text=True, bufsize=1, **pipes, **options) as child:
        watchdog = threading.Timer(30, child.kill)
        watchdog.start()
        try:
            yield child
        finally:
            watchdog.cancel()
            child.kill()


def interrupt(child):
    child.send_signal(signal.SIGINT)
    out, err = child.communicate()
    return Outcome(child.returncode, out, err)


@contextlib.contextmanager
def game(schema=None, **options):
    """An echo server on a thread. Gives the server, and the list of its events."""
    events, stop = [], threading.Event()

    def serve():
        while not stop.is_set():
            for event in server.poll(timeout=0.01):
                events.append(event)
                if isinstance(event, tw.Received):
                    with contextlib.suppress(tw.NotConnected):
                        event.peer.send(event.message)

    with tw.listen("127.0.0.1:0", schema, **options) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server, events
        finally:
            stop.set()
            thread.join()
