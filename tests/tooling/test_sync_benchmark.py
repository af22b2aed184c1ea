import sys
from dataclasses import replace
from functools import partial

import pytest

if sys.platform != "linux":
    pytest.skip("the benchmarks run on Linux", allow_module_level=True)

from benchmarks.__main__ import PAGE
from benchmarks.report import replace_block
from benchmarks.sync import measure, report, trace, worlds

SMALL = trace.record(warm_up=2, measured=6, entities=100)


def test_the_trace_is_the_workload_that_the_docs_describe():
    recorded = trace.record(warm_up=1, measured=3)
    assert recorded == trace.record(warm_up=1, measured=3)
    assert len(recorded.ticks[0].spawns) == len(recorded.final) == 1000
    for tick in recorded.ticks[1:]:
        assert list(map(len, (tick.moves, tick.hits, tick.deaths, tick.spawns))) == [200, 10, 2, 2]
    views = {frozenset(cells) for cells in trace.views("near", 64)}
    assert len(views) == 64
    assert {len(cells) for cells in views} == {9}
    assert set().union(*views) == set(range(100))


def test_a_near_view_costs_fewer_bytes_and_frames_are_counted_without_their_packets():
    everything, near = (measure.clean(SMALL, scene, 2) for scene in trace.SCENES)
    assert 0 < near["bytes"] < everything["bytes"] / 2
    assert everything["bytes"] + 16 < everything["udp"] < everything["bytes"] + 100
    assert everything["late"] == 0


def test_a_client_that_ends_one_step_off_fails_the_run():
    first, *rest = SMALL.final
    wrong = replace(SMALL, final=[first._replace(x=first.x + 1), *rest])
    with pytest.raises(trace.Mismatch, match="tickwire"):
        measure.clean(wrong, "all", 1)


def test_draws_outrun_a_buffer_that_is_too_short_for_the_path():
    recorded = trace.record(warm_up=10, measured=40, entities=20)
    outrun = partial(measure.lossy, recorded, "all", 1)
    assert outrun(loss=0)["outrun"] == 0
    assert outrun(loss=0, buffer=0.01)["outrun"] == 0.5  # the second draw of each tick
    assert outrun(loss=0.4)["outrun"] > 0


def test_servers_are_timed_on_loopback():
    rigs = {"world": partial(worlds.Synced, SMALL, "near", 2), "least": partial(worlds.TenBytes, 2)}
    results = measure.loopback(SMALL, 2, rigs)
    assert results["world"]["bytes"] > 0
    assert results["least"]["server"] > 0


def test_the_report_judges_each_scene_and_replaces_only_its_own_block():
    runs = {run: {} for _, run, _, _ in report.ROWS}
    for _, run, figure, _ in report.ROWS:
        runs[run][figure] = 0.0 if figure in ("outrun", "late") else 100.0
    runs["clean"]["bytes"], runs["1%"]["outrun"] = 60.0, 0.006
    runs["world"]["late"] = 0.5
    block = report.markdown(dict.fromkeys(trace.SCENES, runs), ["a machine"])
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
    assert ["Bytes / Colyseus's", "all", "0.55", "0.6", "missed"] in rows
    assert ["Bytes / Colyseus's", "near", "0.75", "0.6", "met"] in rows
    assert ["Draws that outrun the buffer, worst %", "all", "0.5", "0.6", "missed"] in rows
    assert [row[-1] for row in rows if row[2:3] == ["1.6"]] == ["missed: fell behind"] * 2

    page = PAGE.read_text(encoding="utf-8")
    before, after = replace_block(page, block, report.MARKER).split(block)
    assert page.startswith(before.rstrip())
    assert page.endswith(after.lstrip())
    assert "<!-- results:end -->" in before
