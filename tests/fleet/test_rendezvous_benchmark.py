"""That the rendezvous's benchmark runs and its arithmetic is right, not how fast a node is."""

import shutil
import sys

import pytest
from benchmarks import rendezvous as benchmark
from fleet_processes import REDIS_SERVER

pytestmark = pytest.mark.once

FIGURES = benchmark.Figures(
    session_bytes=65536,
    session_idle=40e-6,
    join=0.003,
    datagram=20e-6,
    datagram_bytes=172,
    datagrams_per_message=1.0,
)


def test_the_estimate_follows_from_the_figures():
    need = benchmark.estimate(FIGURES, 0.1)
    assert need == pytest.approx((1.0, 0.25, 18.0, 900_000, 1440, 40))


@pytest.mark.parametrize(("relayed", "nodes"), [(0.0, 4), (0.1, 6)])
def test_the_default_limits_decide_when_cpu_does_not(relayed, nodes):
    free = FIGURES._replace(session_idle=0, join=0, datagram=0)
    assert benchmark.estimate(free, relayed).nodes == nodes


def test_writing_replaces_only_the_marked_block(tmp_path):
    page = tmp_path / "page.md"
    manual = benchmark.PAGE.read_text(encoding="utf-8")
    page.write_text(manual + "The end.\n", encoding="utf-8")
    for where in ("one machine", "another"):
        benchmark.rewrite(page, benchmark.report(FIGURES, FIGURES, benchmark.Load(), where))
    before, _, block = page.read_text(encoding="utf-8").partition(benchmark.START)
    assert manual.startswith(before)
    assert block.endswith(f"{benchmark.END}\nThe end.\n")
    assert "one machine" not in block
    assert "| Relayed datagrams for a CPU second | 50,000 | 50,000 |" in block


@pytest.mark.system
def test_a_small_run_measures_real_nodes(needs):
    needs(sys.platform == "linux" and shutil.which(REDIS_SERVER), f"Linux and {REDIS_SERVER}")
    load = benchmark.Load(held=25, hold_for=2, wave=3, waves=1, relayed=2, relay_for=1)
    *both, _ = benchmark.measure(load, REDIS_SERVER)
    for figures in both:
        assert figures.session_bytes > 0
        assert figures.join > 0
        assert 0.9 < figures.datagrams_per_message < 2.5
        assert 50 < figures.datagram_bytes < 250
