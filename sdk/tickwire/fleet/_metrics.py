"""Prometheus metrics of game servers, read when they are scraped.

Invariants: no label's values depend on who plays, and no counter goes down. A per-connection count
is the sum over the present peers plus what the departed ones had reached, read under one lock.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from operator import attrgetter
from typing import final

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from tickwire import _checks as checks
from tickwire._api.blocking import Server
from tickwire._engine.remote import Remote
from tickwire.aio import Server as AsyncServer
from tickwire.fleet._families import Families
from tickwire_transports import Reason

_RTT_BOUNDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1.0)
_TRANSPORTS = ("rudp", "quic", "local")

# A connection's counter, and its metric's name and help.
_SUMMED = {
    "messages_sent": ("sent_messages", "Messages that a send accepted, for each recipient."),
    "messages_received": ("received_messages", "Messages handed to the game."),
    "dropped_on_send": ("dropped_outgoing_messages", "Messages dropped before they were sent."),
    "dropped_on_receive": ("dropped_incoming_messages", "Messages dropped after they arrived."),
    "packets_lost": ("lost_packets", "Packets sent that were never acknowledged."),
    "bytes_resent": ("resent_bytes", "Bytes sent again after a loss or a timeout."),
    "bytes_redundant": ("redundant_bytes", "Bytes sent again ahead of any loss."),
}
_counts_of = attrgetter(*(f"connection.counters.{field}" for field in _SUMMED))


@final
class ServerCollector(Collector):
    """The metrics of one or more servers. Register it with a prometheus-client registry.

    A scrape may run on any thread. It holds each server's lock for one pass over its peers.

    Args:
        servers: A server, or several by name. The name is the `server` label, else "default".

    Raises:
        ConfigError: `servers` is anything else.
    """

    def __init__(self, servers: Server | AsyncServer | Mapping[str, Server | AsyncServer]) -> None:
        named = servers if isinstance(servers, Mapping) else {"default": servers}
        for name, server in named.items():
            checks.name("A server's name", name)
            if not isinstance(server, Server | AsyncServer):
                raise checks.refusal("servers", "a Server, or a dict of them by name", server)
        self._servers = {name: _ServerMetrics(server) for name, server in named.items()}

    def collect(self) -> Iterator[Metric]:
        """What the registry calls for each scrape."""
        families = Families("tickwire_server")
        for name, metrics in self._servers.items():
            families.labels = {"server": name}
            metrics.report(families)
        return iter(families)

    def describe(self) -> Iterator[Metric]:
        """What the registry calls to refuse a second collector of the same metrics."""
        return self.collect()


class _ServerMetrics:
    def __init__(self, server: Server | AsyncServer) -> None:
        self._server = server
        self._departed = [0] * len(_SUMMED)
        self._reasons: Counter[Reason] = Counter()
        with server._core.lock:
            server._core.on_retire.append(self._handle_retired)

    def _handle_retired(self, remote: Remote) -> None:
        close_reason = remote.connection.close_reason
        assert close_reason is not None
        self._reasons[close_reason.reason] += 1
        self._departed = list(map(sum, zip(self._departed, _counts_of(remote), strict=True)))

    def report(self, out: Families) -> None:
        server, core = self._server, self._server._core
        with core.lock:
            stats = server.stats
            reasons = self._reasons.copy()
            admitted = reasons.total() + len(core.remotes)
            counts = [self._departed, *map(_counts_of, core.remotes.values())]
            queued = core.endpoint.send_buffer_used()
            connections = [remote.connection for remote in core.connected.values()]
            rtts = [connection.path_stats().rtt for connection in connections]

        out.gauge("accepting", "1 while newcomers are let in.", server.accepting)
        out.gauge("max_peers", "The most peers that it admits.", server._parts.role.max_peers)
        transports = Counter(connection.transport for connection in connections)
        for transport in _TRANSPORTS:
            out.gauge("peers", "Connected peers.", transports[transport], transport=transport)
        buckets = Counter(bisect_left(_RTT_BOUNDS, rtt) for rtt in rtts)
        bounds = [*map(str, _RTT_BOUNDS), "+Inf"]
        within = accumulate(buckets[index] for index in range(len(bounds)))
        for bound, peers in zip(bounds, within, strict=True):
            out.cumulative(
                "peers_by_rtt", "Peers with a round trip up to le seconds.", peers, bound
            )
        out.gauge("send_buffer_bytes", "How much of Config.total_buffer holds sends.", queued)

        out.counter("connects", "Peers admitted.", admitted)
        for reason in Reason:
            out.counter("disconnects", "Peers gone.", reasons[reason], reason=reason.name.lower())
        for (name, text), column in zip(_SUMMED.values(), zip(*counts, strict=True), strict=True):
            out.counter(name, text, sum(column))
        out.traffic(stats)
