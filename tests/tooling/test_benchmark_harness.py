import os
import shlex
import sys
from dataclasses import replace

import pytest

if sys.platform != "linux":
    pytest.skip("the benchmarks run on Linux", allow_module_level=True)


from benchmarks import __main__ as command
from benchmarks import figures, home, plan, relay, report, runner, targets, workloads
from benchmarks.adapters import tickwire as adapter
from benchmarks.control import Failure, Timing
from benchmarks.results import Results

CASES = {case.name: case for case in plan.CASES}


def results_of(**cases):
    conditions = {"date": "2030-01-01", "machine": "a machine", "quick": False}
    return Results(
        {name.replace("_", "-"): conditions | {"libraries": got} for name, got in cases.items()}
    )


def verdicts(results):
    return {(t.library, t.case): (shown, verdict) for t, shown, verdict in targets.judged(results)}


def losses(path, seed="a", spacing=0.01, count=20_000):
    direction = relay.Direction(path, seed)
    direction.start_losing(0.0)
    return [direction.arrival(n * spacing, 100) is None for n in range(count)]


@pytest.mark.parametrize("outage", [0, 0.04])
def test_the_relay_loses_its_share_and_repeats_with_its_seed(outage):
    path = relay.Path(loss=0.05, outage=outage)
    lost = losses(path)
    assert sum(lost) / len(lost) == pytest.approx(0.05, abs=0.012)
    assert lost == losses(path) != losses(path, seed="b")


def test_outages_come_at_the_same_moments_however_much_is_sent():
    path = relay.Path(loss=0.05, outage=0.04)
    sparse = losses(path, spacing=1 / 16, count=1000)
    assert any(sparse)
    assert losses(path, spacing=1 / 64, count=4000)[::4] == sparse


def test_the_bottleneck_keeps_its_rate_and_drops_what_overflows_its_queue():
    direction = relay.Direction(relay.Path(latency=0.025, bits_per_second=8e6, queue=0.1), "a")
    arrivals = [direction.arrival(0.0, 1000) for _ in range(200)]
    passed = [arrival for arrival in arrivals if arrival is not None]
    assert len(passed) == pytest.approx(100, abs=1)
    assert passed == pytest.approx([0.026 + 0.001 * n for n in range(len(passed))])
    assert direction.arrival(1.0, 1000) == pytest.approx(1.026)


def test_a_policer_passes_its_bucket_and_then_its_rate_and_delays_nothing():
    direction = relay.Direction(relay.Path(bits_per_second=8e6, bucket=10_500), "a")
    assert [direction.arrival(0.0, 1000) for _ in range(12)] == [0.025] * 10 + [None] * 2
    passed = [direction.arrival(n / 4000, 1000) is not None for n in range(4000)]
    assert sum(passed) == pytest.approx(1000, abs=1)


def test_the_way_back_has_its_own_rate_and_no_policer():
    path = relay.Path(bits_per_second=8e6, bucket=10_000, back_bits_per_second=8e4)
    assert relay.Direction(path.towards_server(), "a").arrival(0.0, 1000) == pytest.approx(0.125)


class Recording:
    """An endpoint at which the given messages arrive."""

    peers = ("server",)

    def __init__(self, messages):
        self.batches = [messages]

    def sender(self, peer, reliable):
        return list

    def flush(self):
        pass

    def poll(self, timeout):
        return self.batches.pop()


def receive_stream(change):
    sent = workloads.Script(workloads.STREAM.size, workloads.STREAM.window).take(10)
    endpoint = Recording([*change(sent), workloads.COUNT.pack(10)])
    return workloads.STREAM.client(workloads.Side([endpoint], Timing(0, 0, float("inf"))))


def test_a_whole_stream_is_counted():
    assert receive_stream(list) == {"messages": 10, "bytes": 320}


@pytest.mark.parametrize(
    "change",
    [
        lambda sent: sent[1:],
        lambda sent: sent[:-1],
        lambda sent: sent[::-1],
        lambda sent: [*sent[:-1], sent[0]],
        lambda sent: [*sent[:-1], bytes(32)],
    ],
    ids=["first lost", "last lost", "reordered", "repeated", "damaged"],
)
def test_a_stream_that_is_not_whole_fails(change):
    with pytest.raises(Failure):
        receive_stream(change)


def test_an_arena_that_loses_a_reliable_message_fails():
    reports = {"servers": [{"reliable_sent": 64}], "clients": [{"reliable_received": 63}]}
    with pytest.raises(Failure, match="63 of 64"):
        figures.of_run(CASES["arena-64"], reports)


def home_figures(case, server_bytes=0, **client):
    client = {"states": [], "overdue": [], "bytes": 0, "seconds": 2} | client
    reports = {"servers": [{}], "clients": [client], "relay": {"server_bytes": [server_bytes]}}
    return figures.of_run(replace(CASES[case], warm_up=1), reports)


def test_ages_at_home_are_over_idle_and_leave_out_the_warm_up():
    states = [(0.5, 0.9), (2.1, 0.141), (2.2, 0.041)]
    result = home_figures("home-overload-115", states=states)
    assert result["delays"] == pytest.approx([0.1, 0])
    assert result["share"] == pytest.approx(0.016)
    assert figures.summarize([result])["timeline"] == [0.9, None, 0.141]


def test_a_policers_figures_count_all_that_was_sent_and_the_state_that_was_lost():
    states = [(1.5, 0.025)] * 45
    result = home_figures("home-policer", 600_000, states=states, bytes=400_000 - 45 * 64)
    assert [result[name] for name in ("share", "cost", "lost")] == pytest.approx([0.8, 1.5, 0.25])
    with pytest.raises(Failure, match="no state"):
        home_figures("home-policer", bytes=400_000)


def test_reliable_messages_that_never_reach_home_count_as_old():
    now = workloads.clock()
    side = workloads.Side([Recording([])], Timing(now - 2, now - 2, now))
    overdue = home.Game(hz=1, reliable=True).clients(side)["overdue"]
    assert len(overdue) == 2
    assert overdue[0] >= 2


def test_redundancy_is_judged_against_the_same_game_without_it():
    results = results_of(
        home_reliable={"rudp": {"p95": 0.09}, "quic": {"p95": 0.05}},
        home_no_redundancy={"rudp": {"p95": 0.06}, "quic": {"p95": 0.06}},
    )
    assert verdicts(results) == {
        ("rudp", "home-reliable"): ("30 ms", "missed"),
        ("quic", "home-reliable"): ("-10 ms", "met"),
    }


def test_figures_are_medians_and_delays_are_pooled():
    runs = [{"rate": rate, "delays": [1] * 100} for rate in (10, 90, 20)]
    runs[0]["delays"][:4] = [5, 6, 7, 8]
    result = figures.summarize(runs)
    assert (result["rate"], result["p99"], result["samples"]) == (20, 5, 300)


def test_libraries_take_turns_except_where_they_mostly_sleep():
    stream = replace(CASES["stream"], libraries=("rudp", "enet"), runs=2)
    lossy = [replace(CASES[name], libraries=("kcp",)) for name in ("lossy-random", "lossy-clean")]
    batches = [[t.library.name for t in batch] for batch in runner.schedule([stream, *lossy])]
    assert batches == [["rudp"], ["enet"], ["rudp"], ["enet"], ["kcp", "kcp"]]


def test_a_target_is_judged_in_its_own_direction_and_only_if_measured():
    results = results_of(
        stream={"rudp": {"rate": 90}, "enet": {"rate": 100}},
        ping={"rudp": {"round_trip": 2.2}, "enet": {"round_trip": 2}, "quic": {"round_trip": 9}},
        relayed={"rudp": {"cpu": 10}, "released": {"cpu": 25}},
    )
    assert verdicts(results) == {
        ("rudp", "stream"): ("0.90 x", "missed"),
        ("rudp", "ping"): ("1.10 x", "met"),
        ("rudp", "relayed"): ("0.40 x", "missed"),
    }


def test_a_failure_never_meets_a_target():
    failed, fine = {"error": "timed out"}, {"rate": 1}
    results = results_of(bulk={"rudp": failed, "enet": fine, "quic": fine, "aioquic": failed})
    assert verdicts(results) == {
        ("rudp", "bulk"): ("tickwire RUDP failed", "missed"),
        ("quic", "bulk"): ("aioquic failed", "unknown"),
    }
    assert "- aioquic in bulk: timed out" in report.markdown(results)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "met"),
        ({"hz": 25}, "missed"),
        ({"cpu": 0.04}, "missed"),
        ({"clients_hz": 25}, "missed"),
        ({"delivered": 0.9}, "missed"),
    ],
)
def test_an_arena_is_held_only_at_full_rate_and_full_load(change, verdict):
    arena = {"cpu": 0.01, "hz": 30, "clients_hz": 30, "delivered": 1} | change
    assert verdicts(results_of(arena_1000={"rudp": arena}))["rudp", "arena-1000"][1] == verdict


def test_the_report_names_each_rival_that_wins():
    rates = {"rudp": {"rate": 2e8}, "enet": {"rate": 1e8}, "websockets": {"rate": 7e8}}
    assert "- bulk, MB/s: websockets 700, against 200." in report.markdown(results_of(bulk=rates))


def test_only_the_block_of_the_page_is_rewritten():
    page = command.PAGE.read_text(encoding="utf-8")
    rewritten = report.replace_block(report.replace_block(page, "OLD FIGURES"), "NEW FIGURES")
    assert "OLD FIGURES" not in rewritten
    start, end = "<!-- results:start -->", "<!-- results:end -->"
    assert rewritten.split(start)[0] == page.split(start)[0]
    assert rewritten.endswith(f"NEW FIGURES\n\n{end}{page.split(end)[1]}")
    with pytest.raises(ValueError, match="results:start"):
        report.replace_block("no markers", "")


def test_writing_one_workload_keeps_the_others(tmp_path, monkeypatch):
    file = tmp_path / "results.json"
    results_of(bulk={"enet": {"rate": 1}}, stream={"enet": {"rate": 1}}).save(file)
    monkeypatch.setattr(command, "RESULTS", file)
    monkeypatch.setattr(command, "render", lambda results: None)
    monkeypatch.setattr(runner, "measure", lambda *_: results_of(bulk={"enet": {"rate": 2}}).cases)
    assert command.main(["--only", "bulk", "--write"]) == 0
    assert [Results.load(file).value(case, "enet", "rate") for case in ("bulk", "stream")] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--only steam", "'steam' is not one of"),
        ("--runs 0", "at least 1"),
        ("--write --libraries rudp", "needs all libraries"),
        ("--only lossy --libraries websockets", "none of those"),
    ],
)
def test_a_bad_command_line_says_why(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        command.main(arguments.split())
    assert complaint in capsys.readouterr().err


def test_a_hung_worker_is_reported_and_ended_and_the_run_goes_on(tmp_path, monkeypatch):
    pids = tmp_path / "pids"
    hang = shlex.join(["sh", "-c", 'echo $$ >> "$0"; exec sleep 60', str(pids)])
    monkeypatch.setenv("BENCH_WRAP_SERVER", hang)
    monkeypatch.setenv("BENCH_WRAP_CLIENT", "true")
    monkeypatch.setenv("BENCH_TIMEOUT", "0.2")
    measured = runner.measure([replace(CASES["ping"], libraries=("rudp", "quic"))])
    timed_out = {"error": "server timed out while starting"}
    assert measured["ping"]["libraries"] == {"rudp": timed_out, "quic": timed_out}
    started = [int(pid) for pid in pids.read_text().split()]
    assert len(started) == 2
    for pid in started:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_tickwire_is_measured_through_the_relay_in_real_processes():
    case = replace(CASES["lossy-random"], libraries=("rudp",), seconds=0.5, warm_up=0)
    result = runner.measure([case])[case.name]["libraries"]["rudp"]
    assert "error" not in result
    assert result["samples"] > 0
    assert min(delay for _, delay in result["percentiles"]) >= case.path.latency
    assert result["wire_bytes"] > 0


@pytest.mark.slow
@pytest.mark.once
def test_several_players_share_one_line_through_the_relay():
    case = replace(CASES["home-joiners-4"], libraries=("rudp",), seconds=3, warm_up=0)
    result = runner.measure([case])[case.name]["libraries"]["rudp"]
    assert "error" not in result
    assert 0 < result["share"] <= 1
    assert min(delay for _, delay in result["percentiles"]) >= 0


def test_a_result_names_the_version_that_was_loaded_and_not_another_that_is_installed(monkeypatch):
    monkeypatch.setattr("tickwire.__version__", "0.0.7")
    assert adapter.version().startswith("tickwire 0.0.7, ")
