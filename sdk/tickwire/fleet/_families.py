"""One Prometheus scrape's samples, grouped into metric families."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from tickwire._api.stats import EndpointStats


class Families:
    """Every name begins with `prefix`, and every sample gets the `labels` of that moment."""

    def __init__(self, prefix: str) -> None:
        self.labels: dict[str, str] = {}
        self._prefix = prefix
        self._metrics: dict[str, Metric] = {}

    def __iter__(self) -> Iterator[Metric]:
        return iter(self._metrics.values())

    def gauge(self, name: str, text: str, value: float, **labels: str) -> None:
        metric = self._metric(name, text, "gauge")
        metric.add_sample(metric.name, self.labels | labels, float(value))

    def cumulative(self, name: str, text: str, value: float, bound: str) -> None:
        """A bucket that may go down. It is untyped, as `promtool` allows no gauge an `le` label."""
        metric = self._metric(name, text, "unknown")
        metric.add_sample(metric.name, self.labels | {"le": bound}, float(value))

    def counter(self, name: str, text: str, value: float, **labels: str) -> None:
        metric = self._metric(name, text, "counter")
        metric.add_sample(f"{metric.name}_total", self.labels | labels, float(value))

    def traffic(self, stats: EndpointStats) -> None:
        """The totals that any endpoint has."""
        self.counter("sent_packets", "Datagrams sent.", stats.packets_sent)
        self.counter("received_packets", "Datagrams received, or refused.", stats.packets_received)
        self.counter("sent_bytes", "UDP payload sent.", stats.bytes_sent)
        self.counter("received_bytes", "UDP payload received.", stats.bytes_received)
        self.counter("send_errors", "Datagrams that the system would not send.", stats.send_errors)
        for cause, count in stats.refused.items():
            self.counter("refused_packets", "Datagrams dropped on arrival.", count, cause=cause)

    def _metric(self, name: str, text: str, kind: str) -> Metric:
        if name not in self._metrics:
            self._metrics[name] = Metric(f"{self._prefix}_{name}", text, kind)
        return self._metrics[name]
