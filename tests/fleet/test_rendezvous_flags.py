"""`tickwire rendezvous --metrics`, and the mistakes in `--redis` that need no Redis to show."""

import re
import socket
import sys
from pathlib import Path

import pytest
from fleet_processes import wait_for

import tickwire as tw
from tickwire.cli import main

pytestmark = pytest.mark.once


@pytest.fixture
def fails(capsys, tmp_path, monkeypatch):
    """Runs the command here, where it can dial nothing, and gives its exit code and complaint."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it dialled"))

    def run(*arguments, identity=True):
        key = ["--identity", str(tmp_path / "key")] * identity
        with pytest.raises(SystemExit) as leaving:
            main(["rendezvous", "--listen", "127.0.0.1:0", *key, *arguments])
        out, err = capsys.readouterr()
        assert out == ""
        return leaving.value.code, err

    return run


def test_the_metrics_follow_a_session_and_are_those_in_the_manual(cluster):
    [node] = cluster.start_nodes(1, "--max-sessions", 1)
    before = node.scrape()
    host, *guests = cluster.gather(3, node, relay_only=True)
    with pytest.raises(tw.ConnectError, match="FULL"):
        cluster.found(node)
    host.send(bytes(50_000))
    cluster.until(lambda: all(bytes(50_000) in cluster.messages(guest) for guest in guests))
    host.close()
    wait_for(lambda: node["connections"] == 2)
    page = node.scrape()
    expected = {"sessions": 1, "max_sessions": 1, "nodes": 1, "registry_available": 1}
    expected |= {"created_sessions_total": 1, "joins_total": 2, "migrations_total": 1}
    expected |= {"refusals_total/sessions": 1, "refusals_total/unavailable": 0}
    assert {name: page[name] for name in expected} == expected
    assert 100_000 < page["relayed_bytes_total"] < page["sent_bytes_total"]
    assert 80 < page["relayed_packets_total"] < page["received_packets_total"]
    assert page.keys() == before.keys()

    manual = (Path(__file__).parents[2] / "docs/how-to/metrics.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`.*?) \|", manual.partition("## The rendezvous")[2], re.MULTILINE)
    names = {name.partition("/")[0] for name in page if not name.startswith("process_")}
    assert set(re.findall(r"\w+", " ".join(cells))) == names


def test_a_plain_node_serves_no_metrics_and_loads_no_extra(spawn):
    child = spawn("""
        import sys, threading
        from tickwire.cli import main

        def report():
            sys.stdin.readline()
            print({"tickwire.fleet", "prometheus_client", "redis"} & set(sys.modules))

        threading.Thread(target=report, daemon=True).start()
        main(["rendezvous", "--listen", "127.0.0.1:0"])
    """)
    assert child.stdout.readline().startswith("tickwire://")
    child.stdin.write("\n")
    assert child.stdout.readline() == "set()\n"


def test_a_metrics_address_that_cannot_work_is_named(fails):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        code, said = fails("--metrics", address)
    assert code == 1
    assert f"Cannot serve metrics on {address}." in said
    code, said = fails("--metrics", "127.0.0.1")
    assert code == 2
    assert "has no port" in said


@pytest.mark.parametrize(
    "url",
    [
        "",
        "sesame@127.0.0.1:1",
        "http://:sesame@127.0.0.1:1",
        "redis://:sesame@",
        "redis://:sesame/1@127.0.0.1:1",
        "redis://sesame:1/2@127.0.0.1:1",
        "redis://sesame:1#2@127.0.0.1:1",
        "redis://sesame:1?2@127.0.0.1:1",
        "redis://:[sesame@127.0.0.1:1",
        "redis://:sesame@127.0.0.1:1/first",
        "redis://127.0.0.1:1?password=open&sesame=1",
        "unix://:sesame@",
    ],
)
def test_a_malformed_url_is_refused_without_being_repeated(fails, url):
    code, said = fails("--redis", url)
    assert code == 2
    assert "--redis must be like" in said
    assert "sesame" not in said


def test_nodes_that_share_codes_must_share_an_identity(fails):
    code, said = fails("--redis", "redis://127.0.0.1:1", identity=False)
    assert code == 2
    assert "--redis needs --identity" in said


@pytest.mark.parametrize("missing", ["redis", "prometheus_client", "jwt"])
@pytest.mark.parametrize("flag", ["--redis=redis://127.0.0.1:1", "--metrics=127.0.0.1:0"])
def test_without_the_extra_it_says_what_to_install(fails, monkeypatch, flag, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    code, said = fails(flag)
    assert code == 2
    assert f"{flag.partition('=')[0]} needs tickwire's 'fleet' extra" in said
