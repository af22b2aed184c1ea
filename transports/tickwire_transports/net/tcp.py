"""Real TCP, as `Streams`. A socket with nothing to read or write costs nothing."""

import contextlib
import errno
import os
import socket
import ssl
import sys
import threading
import weakref

from .addresses import from_sockaddr, literal, resolve_one
from .poller import open_poller
from .streams import READ_SIZE, DialError, Stream, WebUrl
from .udp import bind

_ACCEPTS_PER_POLL = 64
_ACCEPT_QUEUE = 1024
_UNSENT_IN_KERNEL = 16 << 10  # bytes. The kernel would otherwise keep megabytes of stale state.
_SPARE_DESCRIPTORS = 128  # left for the game's own files
_WINDOWS_CAPACITY = 500  # select() takes 512 sockets there
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_UNEXPECTED = "The game ran into an error. Try again, and report it if it keeps happening."

_all_open: "weakref.WeakSet[TcpStreams]" = weakref.WeakSet()


class TcpStream:
    def __init__(self, owner: "TcpStreams", remote: tuple[str, int]) -> None:
        self.remote = remote
        self.failure = ""
        self.dial_error: DialError | None = None
        self.socket: socket.socket | None = None  # None while it is being dialled, and once ended
        self._owner = owner
        self._unsent = bytearray()
        self._watching_writes = False

    def read(self) -> bytes | None:
        sock, data = self.socket, b""
        try:
            while sock is not None:
                part = sock.recv(READ_SIZE)
                if not part:
                    self.end("the other end closed it")
                data += part
                # TLS gives one record at a time.
                if not part or len(data) >= READ_SIZE or not isinstance(sock, ssl.SSLSocket):
                    break
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.end(error.strerror or str(error))
        return None if self.failure and not data else data

    def write(self, data: bytes) -> None:
        if not self.failure:
            self._unsent += data
            if not self._watching_writes:
                self.flush()

    def flush(self) -> None:
        sock = self.socket
        if sock is None or not self._unsent:
            return
        try:
            with contextlib.suppress(*_WOULD_BLOCK):
                del self._unsent[: sock.send(self._unsent)]
            if self._watching_writes != bool(self._unsent):
                self._watching_writes = not self._watching_writes
                self._owner.poller.watch(sock, self._watching_writes)
        except OSError:  # `read` will find the end, after what arrived before it
            self._unsent.clear()

    def backlog(self) -> int:
        return len(self._unsent)

    def end(self, failure: str) -> None:
        """Close it, and have the next `poll` say so."""
        if not self.failure:
            self.close()
            self.failure = failure
            self._owner.report(self)

    def close(self) -> None:
        sock, self.socket = self.socket, None
        self.failure = self.failure or "it was closed"
        self._unsent = bytearray()
        if sock is not None:
            self._owner.release(sock)


class TcpStreams:
    """Raises OSError if the system has no descriptor or thread for it."""

    def __init__(self) -> None:
        self.capacity = _capacity()
        self.poller = open_poller()
        self.wake = self.poller.wake
        self._streams: dict[int, TcpStream] = {}  # by descriptor
        self._ended: list[Stream] = []
        self._listener: socket.socket | None = None
        self._spare: socket.socket | None = None  # given up when descriptors run out
        self._dialled: list[tuple[TcpStream, socket.socket | OSError]] = []
        self._dialling = threading.Lock()  # guards `_dialled` and `_closed`
        self._closed = False
        _all_open.add(self)

    def descriptors(self) -> list[int]:
        return [self.poller.fileno()]

    def listen(self, host: str, port: int) -> int:
        ip = literal(host or "::") or resolve_one(host, port)[0]
        try:
            self._listener = _listen(ip, port)
        except OSError as error:
            if ip != "::" or error.errno == errno.EADDRINUSE or isinstance(error, PermissionError):
                raise
            self._listener = _listen("0.0.0.0", port)
        self._spare = self._listener.dup()
        self.poller.watch(self._listener, False)
        return int(self._listener.getsockname()[1])

    def dial(self, url: WebUrl) -> Stream:
        """The look-up, the connecting and TLS's handshake all run in a thread of their own."""
        stream = TcpStream(self, (url.host, url.port))
        dialler = threading.Thread(target=self._dial, args=(stream, url), name="tickwire-dial")
        dialler.daemon = True
        try:
            dialler.start()
        except RuntimeError:
            stream.end("no thread could be started")
        return stream

    def _dial(self, stream: TcpStream, url: WebUrl) -> None:
        outcome: socket.socket | OSError
        try:
            from .tcp_dial import connect  # a server never loads it

            outcome = connect(url, lambda: self._closed or bool(stream.failure))
        except OSError as error:
            outcome = error
        except Exception as error:  # or it would be lost with this thread, and the dial would hang
            outcome = DialError(f"{type(error).__name__}: {error}", _UNEXPECTED)
        with self._dialling:
            if not self._closed:
                self._dialled.append((stream, outcome))
                self.wake()
            elif not isinstance(outcome, OSError):
                outcome.close()

    def poll(self) -> list[Stream]:
        ready: list[Stream] = []
        for descriptor in self.poller.poll():
            stream = self._streams.get(descriptor)
            if stream is not None:
                stream.flush()
                ready.append(stream)
            elif self._listener is not None and descriptor == self._listener.fileno():
                ready += self._accept(self._listener)
        if self._dialled:
            self._finish_dials()
        if self._ended:
            ready += self._ended
            self._ended = []
        return ready

    def _finish_dials(self) -> None:
        with self._dialling:
            dialled, self._dialled = self._dialled, []
        for stream, outcome in dialled:
            if isinstance(outcome, OSError):
                stream.dial_error = outcome if isinstance(outcome, DialError) else None
                stream.end(outcome.strerror or str(outcome))
            elif stream.failure:
                outcome.close()
            else:
                self._attach(stream, outcome)

    def _accept(self, listener: socket.socket) -> list[Stream]:
        accepted: list[Stream] = []
        room = self.capacity - len(self._streams)
        for _ in range(max(1, min(room, _ACCEPTS_PER_POLL))):  # the caller closes any excess
            try:
                sock, sockaddr = listener.accept()
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._turn_one_away(listener)
                continue
            if not sockaddr:  # macOS, for a caller that has already reset the connection
                sock.close()
                continue
            ip, port = from_sockaddr(sockaddr)[:2]
            accepted.append(stream := TcpStream(self, (ip, port)))
            self._attach(stream, sock)
        return accepted

    def _turn_one_away(self, listener: socket.socket) -> None:
        """A caller that is left waiting would keep the listener readable, and the game spinning."""
        if self._spare is not None:
            self._spare.close()
        with contextlib.suppress(OSError):
            listener.accept()[0].close()
        with contextlib.suppress(OSError):
            self._spare = listener.dup()

    def _attach(self, stream: TcpStream, sock: socket.socket) -> None:
        stream.socket = sock
        self._streams[sock.fileno()] = stream
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.poller.watch(sock, False)
        except OSError as error:
            stream.end(error.strerror or str(error))
            return
        if (option := getattr(socket, "TCP_NOTSENT_LOWAT", None)) is not None:
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, option, _UNSENT_IN_KERNEL)
        stream.flush()

    def report(self, stream: TcpStream) -> None:
        self._ended.append(stream)
        self.wake()

    def release(self, sock: socket.socket) -> None:
        del self._streams[sock.fileno()]
        if not self._closed:
            self.poller.forget(sock)
        sock.close()

    def close(self) -> None:
        with self._dialling:
            self._closed = True
        self.poller.close()
        self.disown()

    def disown(self) -> None:
        """Close the sockets. For a forked child, it takes no lock and leaves the poller alone."""
        self._closed = True
        _all_open.discard(self)
        for stream in list(self._streams.values()):
            stream.close()
        for sock in (self._listener, self._spare, *(outcome for _, outcome in self._dialled)):
            if isinstance(sock, socket.socket):
                sock.close()


def _listen(ip: str, port: int) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET)
    try:
        sock.setblocking(False)
        if sys.platform == "win32":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:  # so that a server can restart while its old connections are in TIME_WAIT
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if ip == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        bind(sock, ip, port)
        sock.listen(_ACCEPT_QUEUE)
    except BaseException:
        sock.close()
        raise
    return sock


def _capacity() -> int:
    if sys.platform == "win32":
        return _WINDOWS_CAPACITY
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return sys.maxsize
    return max(limit // 2, limit - _SPARE_DESCRIPTORS)


def _disown_all() -> None:
    for streams in list(_all_open):
        streams.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
