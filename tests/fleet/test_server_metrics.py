import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import tickwire as tw
from tickwire import aio
from tickwire.fleet import ServerCollector

pytestmark = pytest.mark.once


def watch(servers):
    """Returns a function that scrapes: `{(short name, *label values): value}`."""
    registry = CollectorRegistry()
    registry.register(ServerCollector(servers))

    def scrape(server="default"):
        families = text_string_to_metric_families(generate_latest(registry).decode())
        return {
            (sample.name.removeprefix("tickwire_server_"), *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
            if sample.labels.pop("server") == server
        }

    return scrape


def test_the_figures_are_the_servers(world):
    server = world.listen(max_peers=8)
    scrape = watch(server)
    near = world.join(server)
    far = world.join(server, host=world.net.host(link=tw.Link(latency=0.05, loss=0.1, seed=1)))
    world.run(1, lambda: server.send_reliable(b"x" * 100))
    near.client.send_reliable(b"one")
    world.run(1)
    server.accepting = False
    server.send_reliable(b"y" * 500)
    page, stats = scrape(), server.stats

    assert (page["peers", world.transport], page["peers", "local"]) == (2, 0)
    assert (page["max_peers",], page["accepting",], page["connects_total",]) == (8, 0, 2)
    assert [page["peers_by_rtt", le] for le in ("0.01", "0.075", "0.25", "+Inf")] == [0, 1, 2, 2]
    assert page["sent_bytes_total",] == stats.bytes_sent
    assert page["received_packets_total",] == stats.packets_received
    assert (page["sent_messages_total",], page["received_messages_total",]) == (202, 1)
    assert page["lost_packets_total",] == far.peer.stats.packets_lost + near.peer.stats.packets_lost
    assert page["lost_packets_total",] > 0
    assert page["send_buffer_bytes",] >= 500


def test_players_coming_and_going_lower_no_counter_and_add_no_series(world):
    server = world.listen()
    scrape = watch(server)
    pages = [scrape()]
    pairs = [world.join(server) for _ in range(3)]
    for pair in pairs:
        world.check_talks(pair)
    pages.append(scrape())
    for leave in (pairs[0].client.close, lambda: server.kick(pairs[1].peer), server.close):
        leave()
        pages.append(scrape())
        world.run(0.2)
        pages.append(scrape())

    for series in pages[0]:
        values = [page[series] for page in pages]
        assert not series[0].endswith("_total") or values == sorted(values), series
    assert all(page.keys() == pages[0].keys() for page in pages)
    last = pages[-1]
    assert (last["peers", world.transport], last["sent_messages_total",]) == (0, 6)
    reasons = ("closed_by_peer", "kicked", "closed", "timeout")
    assert [last["disconnects_total", reason] for reason in reasons] == [1, 1, 1, 0]


def test_a_visit_between_two_scrapes_is_counted(world):
    server = world.listen()
    scrape = watch(server)
    client = world.join(server).client
    client.send_reliable(b"hello and goodbye")
    client.close()
    world.expect(server, tw.Disconnected)
    page = scrape()
    assert (page["connects_total",], page["received_messages_total",]) == (1, 1)


async def test_several_servers_of_either_kind_are_told_apart_by_name():
    async with aio.listen("127.0.0.1:0") as arena:
        with tw.listen("127.0.0.1:0") as lobby, lobby.connect_local():
            lobby.poll()
            scrape = watch({"lobby": lobby, "arena": arena})
            assert [scrape(name)["peers", "local"] for name in ("lobby", "arena")] == [1, 0]


def test_mistakes_are_refused_at_once():
    with tw.listen("127.0.0.1:0") as server:
        for wrong in (None, [server], {"": server}, {"lobby": "server"}):
            with pytest.raises(tw.ConfigError):
                ServerCollector(wrong)
        registry = CollectorRegistry()
        registry.register(ServerCollector(server))
        with pytest.raises(ValueError, match="Duplicated"):
            registry.register(ServerCollector(server))


def test_the_manual_lists_exactly_the_metrics():
    page = (Path(__file__).parents[2] / "docs/how-to/metrics.md").read_text(encoding="utf-8")
    table = page.partition("## The metrics")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    with tw.listen("127.0.0.1:0") as server:
        assert set(re.findall(r"\w+", cells)) == {series[0] for series in watch(server)()}


@pytest.mark.system
def test_promtool_finds_no_fault_with_a_servers_page_or_a_nodes(needs, world, cluster):
    needs(shutil.which("promtool"), "promtool")
    server, registry = world.listen(), CollectorRegistry()
    registry.register(ServerCollector(server))
    world.join(server)
    for page in (generate_latest(registry), cluster.start_nodes(1)[0].page().encode()):
        assert b"_sent_packets_total" in page
        done = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")


def test_no_deployment_or_page_takes_a_port_from_prometheus_exporters():
    """They have shared out 9100 to 9999, and node_exporter, on most machines, has the first."""
    root = Path(__file__).parents[2]
    files = [each for each in root.glob("deploy/**/*") if each.is_file()]
    text = "".join(each.read_text("utf-8") for each in [*files, root / "docs/how-to/metrics.md"])
    ports = re.findall(r'(?:--metrics \S*:|--metrics-port=|prometheus.io/port: ")(\d+)', text)
    assert ports
    assert not [port for port in ports if 9100 <= int(port) <= 9999]
