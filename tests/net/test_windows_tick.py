"""Waits under Windows' timer tick, which Wine does not have, on a clock of the test's own.

Microsoft's "Wait Functions", under "Wait Functions and Time-out Intervals", says that a timeout is
only as accurate as the system clock's tick. `time.sleep` does not depend on that from CPython 3.11.
"""

import contextlib
import math
from types import SimpleNamespace

import pytest
from net_support import only_portable

from tickwire_transports.net import waiter

TICK = 1 / 64


class Windows:
    def __init__(self):
        self.now = 0.003
        self.naps = 0
        self.readable_at = math.inf

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.naps += 1
        self.now += seconds + 0.0001

    def select(self, descriptors, _writers, _errors, timeout):
        end = math.ceil((self.now + timeout) / TICK) * TICK if timeout else self.now
        self.now = max(self.now, min(end, self.readable_at))
        return descriptors[1:] if self.now >= self.readable_at else [], [], []


@pytest.fixture
def windows(bind, monkeypatch):
    system = Windows()
    monkeypatch.setattr(waiter, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(waiter, "time", system)
    monkeypatch.setattr(waiter, "select", system)
    with contextlib.closing(waiter.Waiter(bind().descriptors())) as system.waiter:
        yield system


@only_portable
@pytest.mark.parametrize("timeout", [0.0005, 1 / 144, 1 / 60, 1 / 30, 0.25])
def test_a_wait_ends_on_time(windows, timeout):
    for _ in range(60):
        start = windows.now
        windows.waiter.wait(timeout)
        assert timeout - 1e-9 <= windows.now - start < timeout + 0.0002


@only_portable
@pytest.mark.parametrize("after", [0.0, 0.005, 0.013, 0.016])
def test_a_datagram_is_noticed_within_a_nap(windows, after):
    windows.readable_at = windows.now + after
    windows.waiter.wait(1 / 30)
    assert 0 <= windows.now - windows.readable_at < 0.0012
    windows.readable_at = windows.now + after
    windows.waiter.wait(1 / 60)
    assert windows.now - windows.readable_at < 0.0012


@only_portable
def test_a_long_wait_naps_only_at_its_end(windows):
    windows.waiter.wait(10.05)
    assert windows.naps <= 16
