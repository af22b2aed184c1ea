"""tickwire with `web`, and its Python client on WebSocket. It runs in a namespace of its own."""

import tickwire as tw

from ..tunnels.mirror import far_address
from . import HOST, Options
from .tickwire import Tickwire, version

__all__ = ["Client", "Server", "invite", "version"]


def invite(workload: str, port: int, pin: str) -> str:
    """The arena is on loopback, and the rest go by way of the mirror."""
    return f"tickwire://{HOST if workload == 'arena' else far_address(port)}:{port}?web#{pin}"


class Server(Tickwire):
    def __init__(self, options: Options) -> None:
        server = tw.listen("0.0.0.0:0", web=True)
        super().__init__(server)
        self.port = server.address[1]
        self.pin = server.fingerprint


class Client(Tickwire):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        config = tw.Config(background=False) if options.clients > 1 else None
        target = invite(options.workload, port, pin)
        super().__init__(tw.connect(target, via=options.transport, wait=False, config=config))
