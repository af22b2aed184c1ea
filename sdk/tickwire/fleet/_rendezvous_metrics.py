"""Prometheus metrics of a rendezvous node. No label names a player, an address or a code."""

import contextlib
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from tickwire._api.stats import endpoint_stats
from tickwire._errors import ListenError
from tickwire._identity.invites import format_host_port
from tickwire.fleet._families import Families
from tickwire.p2p.rendezvous._node import Rendezvous


class _NodeCollector(Collector):
    def __init__(self, node: Rendezvous) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        node, out = self._node, Families("tickwire_rendezvous")
        stats, limits = node.stats, node.limits
        out.gauge("sessions", "Sessions on this node.", stats.sessions)
        out.gauge("max_sessions", "The most sessions that it takes.", limits.max_sessions)
        out.gauge("connections", "Players on this node.", stats.connections)
        out.gauge("max_connections", "The most players that it takes.", limits.max_connections)
        out.gauge("nodes", "Live nodes that it last knew of, with itself.", len(node.nodes))
        out.gauge("registry_available", "0 while Redis is away.", stats.registry_available)
        out.counter("created_sessions", "Codes given out.", stats.sessions_created)
        out.counter("restored_sessions", "Sessions taken over.", stats.sessions_restored)
        out.counter("joins", "Newcomers introduced to a host.", stats.joins)
        out.counter("redirects", "Players sent to another node.", stats.redirects)
        out.counter("migrations", "New hosts appointed.", stats.migrations)
        out.counter("relayed_packets", "Datagrams passed on.", stats.relayed_datagrams)
        out.counter("relayed_bytes", "UDP payload passed on.", stats.relayed_bytes)
        for cause, count in stats.refusals.items():
            out.counter("refusals", "Players turned away.", count, cause=cause)
        for cause, count in stats.relay_drops.items():
            out.counter("relay_drops", "Datagrams not passed on.", count, cause=cause)
        with node.core.lock:
            totals = endpoint_stats(node.core)
        out.traffic(totals)
        return iter(out)


@contextlib.contextmanager
def serve_metrics(node: Rendezvous, host: str, port: int) -> Iterator[str]:
    """Serve the page from threads of its own, and give its URL.

    Raises:
        ListenError: The address cannot be bound.
    """
    registry = CollectorRegistry()
    registry.register(_NodeCollector(node))
    ProcessCollector(registry=registry)
    host = host or "0.0.0.0"
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        text = f"Cannot serve metrics on {format_host_port(host, port)}. {error.strerror or error}."
        raise ListenError(error.errno, text) from None
    try:
        yield f"http://{format_host_port(host, server.server_port)}/metrics"
    finally:
        server.shutdown()
        server.server_close()
