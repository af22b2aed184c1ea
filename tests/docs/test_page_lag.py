import re

import pytest
from doc_samples import ROOT

import tickwire as tw
from support import Loopback, World
from tickwire_transports import journal

PAGE = "docs/how-to/lag.md"
TEXT = (ROOT / PAGE).read_text("utf-8")


def crowded_hosts_report():
    with World(link=tw.Link(latency=0.015), frame=1 / 30) as world:
        host = world.net.host("198.51.100.7", uplink=tw.Link(bandwidth=125_000))
        game = tw.Schema("caves", version=3)
        server = world.listen(schema=game, host=host)
        friends = [world.net.host(ip) for ip in ("203.0.113.9", "192.0.2.44")]
        clients = [world.join(server, schema=game, host=each).client for each in friends]
        friends[1].link = tw.Link(loss=0.08)

        def play(seconds, size):
            def frame():
                server.send_unreliable_sequenced(bytes(size))
                for client in clients:
                    client.send_unreliable(b"input")

            world.run(seconds, frame)

        play(8, 300)
        play(6, 2500)
        return server.report()


@pytest.mark.runs(PAGE)
def test_the_client_saves_a_report_and_a_log_when_its_game_ends(page):
    with Loopback() as loop:
        server = loop.listen()
        client = page.start("client.py", server.invite())
        loop.receive(server, 1, timeout=60)
        server.close("The round is over.")
    assert client.finish() == "The round is over. If you report this, attach report.txt.\n"
    report, log = ((page.folder / name).read_text("utf-8") for name in ("report.txt", "game.log"))
    assert "with CLOSED_BY_PEER." in report
    assert "The round is over." not in report
    assert re.search(r"\[client:\d+\] The server: Ended .* The round is over\.", log)


def test_the_sample_report_has_only_lines_that_a_real_one_has():
    def shapes(report):
        return {re.sub(r"[\d.,:]+|\bk?B\b| ", "", line) for line in report.splitlines()[2:]}

    (sample,) = re.findall(r"```text\n(.*?)```", TEXT, re.DOTALL)
    assert shapes(sample) <= shapes(crowded_hosts_report())


def test_the_quoted_findings_are_in_the_source():
    files = [*ROOT.glob("sdk/tickwire/**/*.py"), *ROOT.glob("transports/**/*.py")]
    source = "".join(path.read_text("utf-8") for path in files)
    cells = re.findall(r"^\| (`.*?`) \|", TEXT, re.MULTILINE)
    quoted = [words for cell in cells for words in cell.split("`")[1::2] if " " in words]
    assert len(quoted) >= 10
    assert [words for words in quoted if words not in source] == []


@pytest.mark.parametrize(
    ("row", "topics"),
    [
        ("Connections", [journal.CONNECTIONS]),
        ("Refusals", [journal.STRANGERS, journal.MISTAKES, journal.QUIC_ERRORS]),
        ("Refusals", [journal.MISMATCHES, journal.FAULTS]),
        ("Loss and delay", [journal.TROUBLES]),
        ("Congestion control", [journal.DECISIONS]),
    ],
)
def test_the_logs_limits_are_as_stated(row, topics):
    burst, count, unit = re.search(rf"\| {row}.*\| (\d+) \| (\d+) a (\w+) \|", TEXT).groups()
    stated = int(burst), {"second": 1, "minute": 60}[unit] / int(count)
    assert {(topic.burst, topic.interval) for topic in topics} == {stated}
