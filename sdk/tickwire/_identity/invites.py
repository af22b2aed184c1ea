"""Addresses and invites, as people type and paste them. Nothing here resolves a name."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from tickwire._checks import integer, refusal, shown
from tickwire._errors import ConfigError
from tickwire._identity.identity import Trust
from tickwire_transports import FINGERPRINT_LENGTH
from tickwire_transports.net import WebUrl, is_loopback

_SCHEME = "tickwire://"
_MAX_TEXT = 2048
_QUOTES = " \"'`<>()\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_BRACKETED_HOST = r"\[[^\[\]]*\] ?:[0-9 ]|\[[0-9a-f.]*:[0-9a-f.]*:"
_MARKS_BEFORE = re.compile(rf"[\W_]*(?=tickwire:/)|((?!{_BRACKETED_HOST})[^\w:#])*", re.IGNORECASE)
_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?")
_WEB_URL = re.compile(
    r"(?P<scheme>wss?)://(?P<host>\[[^\]/]*\]|[^:/?@\[\]]+)(:(?P<port>[0-9]{1,9}))?"
    r"(?P<path>[/?][A-Za-z0-9._~!$&'()*+,;=:@/?%-]*)?",
    re.IGNORECASE | re.ASCII,
)
_MAX_WEB_URL = 512
_COPY_AGAIN = "Copy all of it again."
_PIN_ADVICE = (
    "Connect with its whole invite (Server.invite()), or pass trust= its fingerprint or several, "
    "or pass trust=tickwire.Trust.ANY to encrypt without checking who answers."
)


@dataclass(frozen=True)
class Target:
    """Where to connect. `pins` holds the acceptable fingerprints; None leaves them unchecked."""

    host: str
    port: int
    pins: frozenset[str] | None
    web: WebUrl | None = None  # the WebSocket that the invite offers


def parse_bind(address: object) -> tuple[str, int]:
    """Read ":port", "host:port", "[ipv6]:port" or (host, port). An empty host means all of them.

    Raises:
        ConfigError: It is none of these.
    """
    if isinstance(address, str):
        # Not `_unwrap`, which would turn a mistyped host into none, and so bind every address.
        text = _normalize(address).lstrip(_QUOTES).rstrip(_QUOTES + ".,;!")
        return _split_host_port(text, lowest_port=0)
    if isinstance(address, tuple | list) and len(address) == 2:
        return _parse_host(address[0]), integer("The port", address[1], 0, 65535)
    raise refusal("The address", "':port', 'host:port' or (host, port)", address)


def parse_target(target: object, trust: object, *, pin_advice: str = _PIN_ADVICE) -> Target:
    """Read an invite, "host:port" or (host, port), and decide which fingerprints to accept.

    An invite's fingerprint is always checked: `trust` can refuse it but never loosen it.
    `pin_advice` ends the error for a remote target that has no fingerprint.

    Raises:
        ConfigError: Either is malformed, they disagree, or a remote server has no pin at all.
    """
    pin = web = None
    invite = False
    if isinstance(target, str):
        text = _unwrap(_normalize(target))
        invite = _is_invite(text)
        if invite:
            host, port, pin, web = _read_invite(text)
        else:
            host, port = _split_host_port(text, lowest_port=1)
    elif isinstance(target, tuple | list) and len(target) == 2:
        host, port = _parse_host(target[0]), integer("The port", target[1], 1, 65535)
    else:
        raise refusal("The target", "an invite, 'host:port' or (host, port)", target)
    if not host:
        raise ConfigError(f"{shown(target)} names no host. This machine is '127.0.0.1:{port}'.")

    pins = read_trust(trust)
    if pin is not None:
        if pins is not None and pin not in pins:
            raise ConfigError(
                f"The invite's fingerprint ({pin}) is not one that trust= allows. "
                "Check the invite, or leave trust= out."
            )
        pins = frozenset([pin])
    elif trust is None and not is_loopback(host):
        cause = "The invite is cut short: it has no '#fingerprint'. " if invite else ""
        address = format_host_port(host, port)
        problem = f"{cause}Nothing says how to recognise the server at {address}."
        raise ConfigError(f"{problem} {pin_advice}".rstrip())
    return Target(host, port, pins, web)


def format_invite(host: str, port: int, fingerprint: str, web: str | int | None = None) -> str:
    """The invite that `parse_target` reads. Raises ConfigError for a bad host or port.

    `web` is the URL of a WebSocket to offer, or just its port on `host`.
    """
    clean_host = _parse_host(host).partition("%")[0]  # a zone means nothing on another machine
    if not clean_host:
        raise refusal("An invite's host", "a name or an IP address", host)
    address = format_host_port(clean_host, integer("The port", port, 1, 65535))
    if isinstance(web, int):
        web = plain_web_url(clean_host, web).text
    query = "" if web is None else "?web" if web == f"ws://{address}/" else f"?web={web}"
    return f"{_SCHEME}{address}{query}#{fingerprint}"


def plain_web_url(host: str, port: int) -> WebUrl:
    """What a bare `?web` stands for."""
    return WebUrl(f"ws://{format_host_port(host.partition('%')[0], port)}/", host, port, False)


def parse_web_url(what: str, url: object) -> WebUrl:
    """Read a WebSocket's URL. Raises a ConfigError that calls it `what`."""
    parts = _WEB_URL.fullmatch(url) if isinstance(url, str) and len(url) <= _MAX_WEB_URL else None
    host = "" if parts is None else _parse_host(parts["host"])
    if parts is None or not host or "%" in host:
        raise refusal(what, "a ws:// or wss:// URL, as in 'wss://play.example.com/game'", url)
    scheme = parts["scheme"].lower()
    default_port = 443 if scheme == "wss" else 80
    port = integer(f"The port of {what}", int(parts["port"] or default_port), 1, 65535)
    address = format_host_port(host, port).removesuffix("" if parts["port"] else f":{port}")
    return WebUrl(f"{scheme}://{address}{parts['path'] or ''}", host, port, scheme == "wss")


def format_host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _normalize(text: str) -> str:
    """Make full-width characters plain, drop invisible ones, and reduce white space to spaces."""
    if len(text) > _MAX_TEXT:
        raise ConfigError(f"{shown(text)} is too long for an address, invite or fingerprint.")
    plain = unicodedata.normalize("NFKC", text)
    return " ".join("".join(char for char in plain if unicodedata.category(char) != "Cf").split())


def _marks(text: str, but: str = "") -> str:
    """Those of its characters that are neither letters nor digits."""
    return "".join(char for char in set(text) if not char.isalnum() and char not in but)


def _unwrap(text: str) -> str:
    """Remove the quotes, brackets, markup and punctuation around an invite or address."""
    if text.endswith("_"):  # italics; otherwise a name may start with one
        text = text.lstrip("_")
    return _MARKS_BEFORE.sub("", text, count=1).rstrip(_marks(text, but=":/#"))


def _read_invite(text: str) -> tuple[str, int, str | None, WebUrl | None]:
    joined = text.replace(" ", "")  # the line may have been wrapped
    start = joined.lower().find(_SCHEME)
    if start > 0:
        raise ConfigError(f"{shown(text)} has text before {_SCHEME!r}. Paste the invite alone.")
    address, mark, fingerprint = joined[len(_SCHEME) if start == 0 else 0 :].partition("#")
    address, has_query, query = address.partition("?")
    address = address.removesuffix("/")
    if not mark and not re.fullmatch(r"(\[.*\]|[^\[]*):[0-9]+", address):
        raise ConfigError(f"The invite is cut short: it has no port or fingerprint. {_COPY_AGAIN}")
    host, port = _split_host_port(address, lowest_port=1)
    if has_query and not mark:
        raise ConfigError(f"The invite is cut short: it has no '#fingerprint'. {_COPY_AGAIN}")
    pin = parse_fingerprint("The invite's fingerprint", fingerprint) if mark else None
    return host, port, pin, _read_query(query, host, port) if has_query else None


def _read_query(query: str, host: str, port: int) -> WebUrl:
    name, has_url, url = query.partition("=")
    if name.lower() != "web":
        raise ConfigError(
            f"The invite has {shown('?' + query)} where only '?web' may be. {_COPY_AGAIN} If it is "
            "right, the game needs an update."
        )
    return parse_web_url("the invite's ?web=", url) if has_url else plain_web_url(host, port)


def _is_invite(text: str) -> bool:
    joined = text.replace(" ", "").lower()
    return "#" in joined or joined.startswith("tickwire:/") or joined == "tickwire:"


def read_trust(trust: object) -> frozenset[str] | None:
    """The fingerprints that `trust=` names, if it names any. Raises ConfigError."""
    if trust is None or trust is Trust.ANY:
        return None
    wanted = "a fingerprint, several of them or tickwire.Trust.ANY"
    pins = set()
    for item in trust if isinstance(trust, Iterable) and not isinstance(trust, str) else [trust]:
        if not isinstance(item, str) or item.lower() == "any":
            raise refusal("trust", wanted, trust)
        pins.add(parse_fingerprint("The fingerprint in trust=", item))
    if not pins:
        raise refusal("trust", wanted, trust)
    return frozenset(pins)


def parse_fingerprint(what: str, text: str) -> str:
    """A pasted fingerprint, in lower case. Raises a ConfigError that calls it `what`."""
    text = _normalize(text).replace(" ", "")
    text = text.strip(_marks(text))
    count = f"it has {len(text)} characters instead of {FINGERPRINT_LENGTH}"
    if stray := re.search("[^A-Za-z2-7]", text):
        raise ConfigError(
            f"{what} holds {shown(stray[0])}, but has only letters and the digits 2 to 7 when it "
            f"is right. {_COPY_AGAIN}"
        )
    if len(text) < FINGERPRINT_LENGTH:
        raise ConfigError(f"{what} is cut short: {count}. {_COPY_AGAIN}")
    if len(text) > FINGERPRINT_LENGTH:
        raise ConfigError(f"{what} is too long: {count}. Remove what follows it.")
    return text.lower()


def _split_host_port(text: str, lowest_port: int) -> tuple[str, int]:
    if "://" in text:
        raise ConfigError(
            f"{shown(text)} is not 'host:port'. Only connect takes a URL, and only an invite, "
            f"which starts with {_SCHEME!r}."
        )
    host, colon, port = text.rpartition(":")
    port = port.strip()
    if not colon or not port or port.endswith("]") or host.count("[") > host.count("]"):
        raise ConfigError(f"The address {shown(text)} has no port. Write it as 'host:port'.")
    if ":" in host and not host.startswith("["):
        raise ConfigError(
            f"The address {shown(text)} has more than one colon. An IPv6 address goes in "
            "brackets, as in '[::1]:7777'."
        )
    if not re.fullmatch("[0-9]{1,9}", port):
        raise refusal("The port", f"a number from {lowest_port} to 65,535", port)
    return _parse_host(host), integer("The port", int(port), lowest_port, 65535)


def _parse_host(host: object) -> str:
    """An IP address in its usual form, a name in lower-case ASCII, or the empty string."""
    if isinstance(host, ipaddress.IPv4Address | ipaddress.IPv6Address):
        host = str(host)
    if not isinstance(host, str):
        raise refusal("The host", "a str", host)
    text = host.strip()
    if not text:
        return ""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    try:
        if ":" in text or re.fullmatch("[0-9.]+", text):
            if re.fullmatch(r"[0-9A-Fa-f:.]+(%[A-Za-z0-9_.-]+)?", text):
                return str(ipaddress.ip_address(text))
        elif len(text) <= 254:
            name = text.encode("idna").decode("ascii").lower()
            if _HOST_NAME.fullmatch(name):
                return name
    except ValueError:
        pass
    raise refusal("The host", "a name or an IP address", host)
