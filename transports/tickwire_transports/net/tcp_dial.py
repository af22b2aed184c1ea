"""Reaching a WebSocket's server: the look-up, the proxy and TLS. It blocks, so use a thread."""

import base64
import functools
import os
import selectors
import socket
import ssl
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import cast

from tickwire_transports.address import Address
from tickwire_transports.web.websocket import status_of

from .addresses import resolve, to_sockaddr
from .streams import DialError, WebUrl, name_not_found

_TIMEOUT = 8.0  # for each of connecting, the proxy and TLS
_ATTEMPT_DELAY = 0.25  # RFC 8305
_MAX_ADDRESSES = 16
_MAX_PROXY_ANSWER = 16 << 10

_CHECK_PROXY = (
    "The game could not get through this network's proxy. Check your proxy settings, or try "
    "another network."
)
_CHECK_DATE = (
    "A secure connection could not be made. Check this device's date, sign in to this network if "
    "it asks you to, or try another network."
)


def connect(url: WebUrl, is_abandoned: Callable[[], bool]) -> socket.socket:
    """Raises OSError, whose text is a clause for the log."""
    proxy = _proxy_for(url)
    if proxy is None:
        sock = _connect(url.host, url.port, is_abandoned)
    else:
        try:
            sock = _connect(proxy.hostname or "", proxy.port or 80, is_abandoned)
        except OSError as error:
            cause = f"the proxy cannot be reached: {error.strerror or error}"
            raise DialError(cause, _CHECK_PROXY, is_final=False) from None
    try:
        sock.settimeout(_TIMEOUT)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if proxy is not None:
            _ask_proxy(sock, proxy, url)
        return _secure(sock, url) if url.tls else sock
    except BaseException:
        sock.close()
        raise


def _proxy_for(url: WebUrl) -> urllib.parse.SplitResult | None:
    """From HTTPS_PROXY and NO_PROXY, or else the settings of Windows or macOS."""
    setting = urllib.request.getproxies().get("https")
    if not setting or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    try:
        proxy = urllib.parse.urlsplit(setting if "://" in setting else f"http://{setting}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    # The setting is not quoted, as it may hold a password.
    raise DialError("HTTPS_PROXY must have the form http://host:port", _CHECK_PROXY)


def _connect(host: str, port: int, is_abandoned: Callable[[], bool]) -> socket.socket:
    """Tries each address a moment after the one before, and keeps the first that answers."""
    try:
        untried = resolve(host, port)[:_MAX_ADDRESSES]
    except OSError:
        raise name_not_found(host) from None
    give_up_at = time.monotonic() + _TIMEOUT
    failure = OSError("nothing answered")
    with selectors.DefaultSelector() as selector:
        attempts = selector.get_map()
        try:
            while (untried or attempts) and time.monotonic() < give_up_at and not is_abandoned():
                if untried:
                    try:
                        sock = _begin(untried.pop(0))
                    except OSError as error:
                        failure = error
                        continue
                    selector.register(sock, selectors.EVENT_WRITE, sock)
                for key, _ in selector.select(_ATTEMPT_DELAY):
                    selector.unregister(key.fileobj)
                    sock = cast(socket.socket, key.data)
                    code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                    if not code:
                        return sock
                    sock.close()
                    failure = OSError(code, _words_for(code))
        finally:
            for key in list(attempts.values()):
                key.data.close()
    raise failure


def _words_for(code: int) -> str:
    """`strerror` does not know Windows's socket errors."""
    refused = isinstance(OSError(code, ""), ConnectionRefusedError)
    return "the connection was refused" if refused else os.strerror(code)


def _begin(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    sock = socket.socket(family)
    try:
        sock.setblocking(False)
        sock.connect(to_sockaddr(address[0], address[1], family))
    except BlockingIOError:
        pass
    except BaseException:
        sock.close()
        raise
    return sock


def _ask_proxy(sock: socket.socket, proxy: urllib.parse.SplitResult, url: WebUrl) -> None:
    """HTTP CONNECT (RFC 9110 section 9.3.6). The server says nothing until it is spoken to."""
    target = f"[{url.host}]:{url.port}" if ":" in url.host else f"{url.host}:{url.port}"
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
    if proxy.username is not None:
        login = urllib.parse.unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    sock.sendall("\r\n".join([*lines, "", ""]).encode())
    answer, give_up_at = b"", time.monotonic() + _TIMEOUT
    while b"\r\n\r\n" not in answer:
        part = sock.recv(4096)
        answer += part
        if not part or len(answer) > _MAX_PROXY_ANSWER or time.monotonic() > give_up_at:
            raise DialError("the proxy gave no proper answer", _CHECK_PROXY, is_final=False)
    status = status_of(answer)
    if status // 100 != 2:  # a 5xx is also what a proxy says of a server that is down
        cause = f"the proxy answered HTTP {status}"
        raise DialError(cause, _CHECK_PROXY) if status // 100 == 4 else OSError(cause)


def _secure(sock: socket.socket, url: WebUrl) -> socket.socket:
    context = _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    try:
        return context.wrap_socket(sock, server_hostname=url.host.rstrip("."))
    except ssl.SSLCertVerificationError as error:
        cause = f"its TLS certificate is not trusted: {error.verify_message}"
        raise DialError(cause, _CHECK_DATE) from None
    except ssl.SSLError as error:
        raise OSError(f"TLS failed: {error.reason or error.strerror}") from None


@functools.lru_cache(1)
def _tls_context(*overrides: str | None) -> ssl.SSLContext:
    """Cached by the variables that OpenSSL reads, as loading the authorities is slow."""
    context = ssl.create_default_context()
    if not any(overrides):  # Python on macOS, and a frozen game, may find none of the system's
        import certifi

        context.load_verify_locations(certifi.where())
    return context
