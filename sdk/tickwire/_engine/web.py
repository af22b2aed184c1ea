"""`Web`: how a server admits browsers, and players whose network blocks UDP."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_network

from tickwire import _checks as checks
from tickwire._identity.invites import parse_bind, parse_web_url

_ORIGIN = re.compile(r"null|[a-z][a-z0-9+.-]*://(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:[0-9]+)?")


@dataclass(frozen=True)
class Web:
    """How a server accepts browsers and players without UDP. `web=True` means `Web()`.

    Attributes:
        url: The `ws://` or `wss://` URL at which players reach the WebSocket, such as that of a
            proxy that adds TLS. It goes into the invite, so put no secret in it.
        bind: The TCP address to listen on. None takes the server's own address and port number.
        proxies: The IP addresses of your reverse proxies, or networks such as `"10.0.0.0/8"`. Only
            their `X-Forwarded-For` header is believed. Without this, all the players behind a proxy
            share the limits of one address.
        origins: The sites whose pages may connect, such as `"https://example.com"`. None admits
            any. It restricts only browsers.
        webtransport: Whether browsers may also use WebTransport, on the server's UDP port.

    Raises:
        ConfigError: A value has the wrong type or form.
    """

    url: str | None = None
    bind: str | tuple[str, int] | None = None
    proxies: Iterable[str] = ()
    origins: Iterable[str] | None = None
    webtransport: bool = True

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Web.")
        fields.optional("url", lambda what, url: parse_web_url(what, url).text)
        if self.bind is not None:
            parse_bind(self.bind)
        fields.check("proxies", lambda what, each: tuple(map(_proxy, checks.items(what, each))))
        fields.optional("origins", lambda what, each: tuple(map(_origin, checks.items(what, each))))
        fields.check("webtransport", checks.flag)


def checked_web(web: object) -> Web | None:
    if web is None or isinstance(web, bool):
        return Web() if web else None
    if not isinstance(web, Web):
        raise checks.refusal("web", "True, False or a tickwire.Web", web)
    return web


def _proxy(proxy: object) -> str:
    try:
        if isinstance(proxy, str) and ip_network(proxy):
            return proxy
    except ValueError:
        pass
    raise checks.refusal(
        "Each of Web.proxies", "an IP address, or a network as in 10.0.0.0/8", proxy
    )


def _origin(origin: object) -> str:
    """As a browser sends it: in lower case, and with no default port."""
    if not isinstance(origin, str) or not _ORIGIN.fullmatch(text := origin.lower().rstrip("/")):
        raise checks.refusal("Each of Web.origins", "a site, as in 'https://example.com'", origin)
    default_port = {"http": ":80", "https": ":443"}.get(text.partition(":")[0], "")
    return text.removesuffix(default_port)
