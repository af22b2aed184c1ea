"""Runs a page's files and commands as a reader would: in one folder, as real processes.

    @pytest.mark.runs("README.md", "server.py", "client.py")
    def test_the_server_answers(page):
        invite = page.start("server.py").line()
        assert page.run("client.py", invite) == "hello\\n"

The mark names the page and the samples that the test runs, each by its file name or by some of its
text. The test fails if one of those did not run.

Samples run as written, except that addresses move to loopback: each port from 7000 to 9999 becomes
a free one, and a missing host, `0.0.0.0` and hosts under `example.com` become 127.0.0.1.
"""

import os
import queue
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from doc_samples import samples, select

PATIENCE = 60
WINDOWS = sys.platform == "win32"
PROGRAMS = {
    "python": [sys.executable],
    "python3": [sys.executable],
    "tickwire": [sys.executable, "-m", "tickwire"],
}
ANY_HOST = re.compile(r"""(?<=["' =])(0\.0\.0\.0)?(?=:(0|[789]\d{3})\b)""")
EXAMPLE_HOST = re.compile(r"\b[\w.-]+\.(example\.com|example|internal)\b")
PORT = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:))[789]\d{3}\b")


def free_port():
    """A port that is free for both UDP and TCP."""
    while True:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.bind(("127.0.0.1", 0))
            with suppress(OSError):
                udp.bind(tcp.getsockname())
                return tcp.getsockname()[1]


def _heed_ctrl_c():
    """A shell's background job inherits an ignored Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Process:
    """A running program. Each wait fails after `PATIENCE` seconds, and shows what was printed."""

    def __init__(self, command, folder, env):
        self._command = command
        self._printed = []
        self._unread = queue.SimpleQueue()
        self._stderr = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
        self.child = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            encoding="utf-8",
            **({} if WINDOWS else {"start_new_session": True, "preexec_fn": _heed_ctrl_c}),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __str__(self):
        return f"{self._command} printed:\n{''.join(self._printed[-40:])}{self.errors}"

    @property
    def errors(self):
        """All that it has written to stderr."""
        self._stderr.seek(0)
        return self._stderr.read()

    def line(self):
        """The next line that it prints."""
        return self.expect(".*")[0]

    def expect(self, pattern):
        """Skip lines until one holds the regular expression, and return the match."""
        for line in self._lines(repr(pattern)):
            if match := re.search(pattern, line):
                return match
        pytest.fail(f"the program ended without printing {pattern!r}. {self}")

    def type(self, line):
        print(line, file=self.child.stdin, flush=True)

    def finish(self, code=0):
        """Wait for it to exit with `code`, and return the output that has not been read."""
        self.child.stdin.close()
        rest = "".join(self._lines("the program to end"))
        assert self.child.wait(PATIENCE) == code, str(self)
        return rest

    def interrupt(self):
        """Press Ctrl-C."""
        if WINDOWS:
            pytest.skip("Windows cannot send Ctrl-C to one process")
        os.killpg(self.child.pid, signal.SIGINT)

    def abort(self):
        """Press Ctrl-C in a program that does not catch it, and wait for it to end."""
        self.interrupt()
        self.child.wait(PATIENCE)
        assert self.errors.endswith("KeyboardInterrupt\n"), str(self)
        self._stderr.truncate(0)

    def kill(self):
        """End it as a crash would."""
        if WINDOWS:
            self.child.kill()
        elif self.child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    def close(self):
        self.kill()
        self._reader.join(PATIENCE)
        with self.child, self._stderr:
            assert "Traceback" not in self.errors, str(self)  # even from a thread or a task

    def _read(self):
        for line in self.child.stdout:
            self._printed.append(line)
            self._unread.put(line)
        self._unread.put(None)

    def _lines(self, awaited):
        deadline = time.monotonic() + PATIENCE
        while (left := deadline - time.monotonic()) > 0:
            with suppress(queue.Empty):
                if (line := self._unread.get(timeout=left)) is None:
                    return
                yield line
        pytest.fail(f"waited {PATIENCE} s for {awaited}. {self}")


class Page(ExitStack):
    """A page's files in `folder`, and the processes started there. Leaving ends them all."""

    def __init__(self, path, folder):
        super().__init__()
        self.folder = folder
        self.samples = samples(path)
        self.env = os.environ | {
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            "SDL_AUDIODRIVER": "dummy",
            "SDL_VIDEODRIVER": "dummy",
        }
        self._ports = {}
        self._fills = {}
        self._files = {}  # each name's text, and the samples that are in it
        self._written = {}
        self._ran = set()
        for sample in reversed(self.samples):
            if sample.kind == "file":
                self._files[sample.name] = sample.text, [sample]

    @property
    def ran(self):
        """The samples that have run. A Python file counts once a process has executed it."""
        lines = {int(n) for mark in self.folder.glob(".ran-*") for n in mark.name.split("-")[1:]}
        return self._ran | {sample for sample in self.samples if sample.line in lines}

    def port(self, written):
        """The free port that stands in for one on the page."""
        return self._ports.setdefault(written, free_port())

    def fill(self, placeholder, value):
        """Replace `placeholder` in the files and commands that are started from now on."""
        texts = [each.text for each in self.samples] + [text for text, _ in self._files.values()]
        assert any(placeholder in text for text in texts), f"no {placeholder!r}"
        self._fills[placeholder] = str(value)

    def use(self, key):
        """Switch to a later version of a file, for a page that shows more than one."""
        sample = self._one(key, "file")
        self._files[sample.name] = sample.text, [sample]

    def splice(self, key, *, after=None, before=None, replace=None):
        """Put a fragment into its file, next to or instead of the lines that hold some text.

        The fragment is indented as the first of those lines is.
        """
        fragment = self._one(key, "fragment")
        text, parts = self._files[fragment.name]
        anchor = after or before or replace
        assert text.count(anchor) == 1, f"{fragment.name} must have {anchor!r} once"
        old = re.search(rf"^(?=( *)).*{re.escape(anchor)}.*\n", text, re.MULTILINE)
        new = textwrap.indent(fragment.text, old[1])
        new = old[0] + new if after else new + old[0] if before else new
        self._files[fragment.name] = text.replace(old[0], new), [*parts, fragment]

    def build_on(self, path):
        """Add the files of another page, which this page goes on to change."""
        for sample in samples(path):
            if sample.kind == "file":
                self._files.setdefault(sample.name, (sample.text, []))

    def patch(self, key):
        """Apply a `diff` block. Its first line names the file, and ` ...` stands between hunks."""
        diff = self._one(key, "block")
        header, _, hunks = diff.text.partition("\n")
        name = header.removeprefix(" # ")
        text, parts = self._files[name]
        for hunk in hunks.split(" ...\n"):
            old, new = (
                "".join(f"\n{line[1:]}" for line in hunk.splitlines() if not line.startswith(other))
                for other in "+-"
            )
            assert text.count(f"{old}\n") == 1, f"{name} must have these lines once:{old}"
            text = text.replace(f"{old}\n", f"{new}\n")
        self._files[name] = text, [*parts, diff]

    def text(self, key):
        """A sample's text, for a test that runs it in some other way. It counts as run."""
        sample = self._one(key)
        self._ran.add(sample)
        return self._localised(sample.text)

    def start(self, *arguments):
        """Start Python with these arguments."""
        return self._start([sys.executable, *map(str, arguments)])

    def run(self, *arguments):
        """Run Python to a clean exit, and return what it printed."""
        return self.start(*arguments).finish()

    def sh(self, key):
        """Start the page's shell command that holds `key`."""
        sample = self._one(key, "command")
        self._ran.add(sample)
        line = self._localised(sample.text)
        if re.search(r"[&|<>;$*]|^\w+=", line):
            if WINDOWS:
                pytest.skip("the command needs a POSIX shell")
            names = [f'{name}() {{ {shlex.join(to)} "$@"; }}' for name, to in PROGRAMS.items()]
            return self._start(["bash", "-ec", "\n".join([*names, line])])
        program, *arguments = shlex.split(line)
        return self._start([*PROGRAMS.get(program, [program]), *arguments])

    def rendezvous(self, *flags):
        """Start a rendezvous, and return its invite."""
        node = self.start("-m", "tickwire", "rendezvous", "--listen", "127.0.0.1:0", *flags)
        return node.expect(r"tickwire://\S+")[0]

    def _one(self, key, kind=None):
        found = select([each for each in self.samples if kind in (None, each.kind)], key)
        assert len({each.text for each in found}) == 1, f"more than one sample has {key!r}"
        return next((each for each in found if each not in self._ran), found[0])

    def _localised(self, text):
        for placeholder, value in self._fills.items():
            text = text.replace(placeholder, value)
        text = EXAMPLE_HOST.sub("127.0.0.1", ANY_HOST.sub("127.0.0.1", text))
        return PORT.sub(lambda port: str(self.port(int(port[0]))), text)

    def _start(self, command):
        for name, (text, parts) in self._files.items():
            text = self._localised(text)
            if name.endswith(".py"):
                mark = self.folder / "-".join([".ran", *(str(part.line) for part in parts)])
                text = f"open({str(mark)!r}, 'w').close()\n{text}"
            if self._written.get(name) != text:  # a running process may be reading the file
                self._written[name] = text
                path = self.folder / name
                path.parent.mkdir(exist_ok=True)
                path.write_text(text, encoding="utf-8")
                shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        process = Process(command, self.folder, self.env)
        self.callback(process.close)
        return process
