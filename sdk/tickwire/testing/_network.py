"""The public classes of the simulated network."""

import ipaddress
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, final

from tickwire import _checks as checks
from tickwire._engine.web import Web
from tickwire._errors import ConfigError
from tickwire._link import Link
from tickwire.testing._nat import MODELS, Nat
from tickwire.testing._topology import Topology, VirtualHost
from tickwire_transports import net

if TYPE_CHECKING:
    from tickwire.p2p.rendezvous._node import Rendezvous

T = TypeVar("T")

_FRAME = 0.01
_RENDEZVOUS_PORT = 7700


def _link(link: Link | None, what: str = "link") -> Link | None:
    return None if link is None else checks.instance(what, link, Link)


def _free_ip(topology: Topology, ip: object) -> str:
    literal = net.literal(ip) if isinstance(ip, str) else None
    if literal is None or net.is_loopback(literal):
        raise checks.refusal("ip", "an IP address other than loopback", ip)
    if literal in topology.hosts or literal in topology.nats:
        raise ConfigError(f"Another host of this network has the ip {literal}.")
    return literal


@final
class Host:
    """One simulated machine, made by `Network.host`. Pass it as `network=`."""

    __slots__ = ("_runtime",)

    def __init__(self, runtime: VirtualHost) -> None:
        self._runtime = runtime

    def __repr__(self) -> str:
        return f"<Host {self.ip}>"

    @property
    def ip(self) -> str:
        """Its address, or its router's. Setting it moves the host, as a phone changes networks.

        A router that moves takes all of its hosts along, and forgets its mappings.
        """
        runtime = self._runtime
        return runtime.ip if runtime.nat is None else runtime.nat.ip

    @ip.setter
    def ip(self, ip: str) -> None:
        runtime = self._runtime
        if ip == self.ip:
            return
        ip = _free_ip(runtime.topology, ip)
        if runtime.nat is None:
            runtime.move(ip)
        else:
            runtime.topology.nats[ip] = runtime.topology.nats.pop(runtime.nat.ip)
            runtime.nat.move(ip)

    @property
    def link(self) -> Link | None:
        """Its own connection to the network. It applies each way, on top of the network's."""
        return self._runtime.link

    @link.setter
    def link(self, link: Link | None) -> None:
        self._runtime.link = _link(link)

    @property
    def uplink(self) -> Link | None:
        """If set, it replaces `link` for what the host sends."""
        return self._runtime.uplink

    @uplink.setter
    def uplink(self, link: Link | None) -> None:
        self._runtime.uplink = _link(link, "uplink")

    @property
    def downlink(self) -> Link | None:
        """If set, it replaces `link` for what the host receives."""
        return self._runtime.downlink

    @downlink.setter
    def downlink(self, link: Link | None) -> None:
        self._runtime.downlink = _link(link, "downlink")

    @property
    def online(self) -> bool:
        """Set it False to lose every datagram to and from the host."""
        return self._runtime.online

    @online.setter
    def online(self, online: bool) -> None:
        self._runtime.online = checks.flag("online", online)

    @property
    def udp(self) -> bool:
        """Set it False to block UDP, as a campus or hotel may. A WebSocket still gets through."""
        return self._runtime.udp

    @udp.setter
    def udp(self, udp: bool) -> None:
        self._runtime.udp = checks.flag("udp", udp)


@final
class Network:
    """A simulated network, on which tests run ordinary blocking endpoints in virtual time.

    The same seed gives the same run, except that aioquic may take two busy streams in either order.

    Pass it, or one of its hosts, as `network=`. The network itself acts as one host, which owns
    any address bound on it. A blocking call, such as `connect` or a `poll` with a timeout,
    advances the network and serves every endpoint on it, `authenticate` included.

    Args:
        seed: Seeds every random choice of its links.
        link: The path between any two hosts. None is a perfect one.
    """

    __slots__ = ("_last_ip", "_rendezvous", "_runtime", "_topology")

    def __init__(self, seed: int = 0, link: Link | None = None) -> None:
        self._topology = Topology(checks.integer("seed", seed, -(2**64), 2**64), _link(link))
        self._runtime = self._topology.default_host
        self._last_ip = ipaddress.ip_address(self._runtime.ip)
        self._rendezvous: Rendezvous | None = None

    @property
    def link(self) -> Link | None:
        """The path between any two hosts. A change affects the datagrams sent afterwards."""
        return self._topology.link

    @link.setter
    def link(self, link: Link | None) -> None:
        self._topology.link = _link(link)

    def time(self) -> float:
        """Virtual seconds since the network was made."""
        return self._topology.scheduler.now

    def host(
        self,
        ip: str | None = None,
        *,
        link: Link | None = None,
        nat: str | Host | None = None,
        uplink: Link | None = None,
        downlink: Link | None = None,
        udp: bool = True,
    ) -> Host:
        """A new machine, with an address in 10.0.0.0/8 unless `ip` is given.

        Hosts without `nat` share a LAN if they are in 10.0.0.0/8, or else in the same /24.

        Args:
            ip: Its address; with `nat`, its router's.
            link: Its own connection to the network.
            nat: Puts it behind a router of its own: `"full-cone"`, `"restricted"`,
                `"port-restricted"` or `"symmetric"`. Given a host, it shares that one's router
                and LAN. A router forgets a mapping after 30 s of silence, and has no hairpin.
            uplink: Takes the place of `link` for what it sends.
            downlink: Takes the place of `link` for what it receives.
            udp: False blocks UDP, to and from it.

        Raises:
            ConfigError: An argument is invalid.
        """
        link, uplink, downlink = _link(link), _link(uplink, "uplink"), _link(downlink, "downlink")
        udp = checks.flag("udp", udp)
        runtime = self._add_host(ip, link, nat)
        runtime.uplink, runtime.downlink, runtime.udp = uplink, downlink, udp
        return Host(runtime)

    def _add_host(self, ip: str | None, link: Link | None, nat: str | Host | None) -> VirtualHost:
        topology = self._topology
        if isinstance(nat, Host):
            router = self._runtime_of("nat", nat).nat
            if router is None or ip is not None:
                raise ConfigError("To share a router, pass a host that has one, and no ip.")
            return VirtualHost(topology, router.free_ip(), link, router)
        while ip is None:
            self._last_ip += 1
            if str(self._last_ip) not in topology.hosts and str(self._last_ip) not in topology.nats:
                ip = str(self._last_ip)
        ip = _free_ip(topology, ip)
        if nat is None:
            return VirtualHost(topology, ip, link)
        router = topology.nats[ip] = Nat(checks.choice("nat", nat, *MODELS), ip, topology.rng)
        return VirtualHost(topology, router.free_ip(), link, router)

    def set_link(self, one: Host, other: Host, link: Link | None) -> None:
        """Use `link` between two hosts, each way, in place of the network's. None undoes it.

        `Link(loss=1)` cuts the direct path between two members, and leaves their relay.
        """
        pair = frozenset((self._runtime_of("one", one), self._runtime_of("other", other)))
        if link is None:
            self._topology.pair_links.pop(pair, None)
        else:
            self._topology.pair_links[pair] = checks.instance("link", link, Link)

    def rendezvous(self, *, web: bool = False) -> str:
        """The invite of the network's rendezvous, which the first call starts on a new host.

        It is the server that `tickwire rendezvous` runs, with the default limits. With `web`, the
        invite offers its WebSocket, as that of `--web` does.
        """
        if self._rendezvous is None:
            from tickwire.p2p.rendezvous._node import Rendezvous  # most games never load it

            address, tunnels = ("", _RENDEZVOUS_PORT), Web(webtransport=False)
            self._rendezvous = Rendezvous(self.host()._runtime, address, web=tunnels)
        return self._rendezvous.invite if checks.flag("web", web) else self._rendezvous.old_invite

    def _runtime_of(self, what: str, host: object) -> VirtualHost:
        if not isinstance(host, Host) or host._runtime.topology is not self._topology:
            raise checks.refusal(what, "a host of this network", host)
        return host._runtime

    def advance(self, seconds: float) -> None:
        """Let virtual time pass with no game polling. Only `Config.background` keeps acks going."""
        self._topology.scheduler.run(checks.at_least("seconds", seconds, 0), False, lambda: False)

    def run_until(
        self,
        done: Callable[[], T],
        *,
        step: float | Callable[[], object] = _FRAME,
        timeout: float = 60.0,
    ) -> T:
        """Advance until `done()` is true, and return its value.

        Args:
            done: Called before each step. It may poll.
            step: How many seconds to advance between calls of `done`. Or a function, such as your
                game's frame, which is called every 10 ms of virtual time.
            timeout: In virtual seconds.

        Raises:
            TimeoutError: `done()` was still false after `timeout`.
        """
        seconds = _FRAME if callable(step) else checks.positive("step", step)
        end = self.time() + checks.at_least("timeout", timeout, 0)
        while not (result := done()):
            if self.time() >= end:
                raise TimeoutError(f"The condition was not met within {timeout} virtual seconds.")
            if callable(step):
                step()
            self._topology.scheduler.run(seconds, True, lambda: False)
        return result
