import contextlib
import math
import os
import selectors
import signal
import sys
import threading
import time

import pytest
from net_support import only_c

from tickwire_transports.net.waiter import Waiter, Waker

LONG = 20  # A wait that should end early and takes half of this has slept through its cause.
unix = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix signals and descriptors")


@pytest.fixture
def waiter(path):
    with contextlib.closing(Waiter([])) as waiter:
        yield waiter


def slept(waiter, timeout):
    start = time.perf_counter()
    waiter.wait(timeout)
    return time.perf_counter() - start


@contextlib.contextmanager
def soon(action, *args):
    timer = threading.Timer(0.02, action, args)
    timer.start()
    try:
        yield
    finally:
        timer.join()


@pytest.mark.parametrize("timeout", [0, -1, math.nan])
def test_no_time_means_no_wait(waiter, timeout):
    assert slept(waiter, timeout) < LONG / 2


def test_wakes_before_a_wait_end_that_wait_only(waiter):
    for _ in range(3):
        waiter.wake()
    assert slept(waiter, LONG) < LONG / 2
    assert slept(waiter, 0.04) >= 0.02


@pytest.mark.parametrize("timeout", [None, LONG, math.inf, 1e300])
def test_another_thread_ends_a_wait(waiter, timeout):
    woken = []
    with soon(lambda: (woken.append(True), waiter.wake())):
        assert slept(waiter, timeout) < LONG / 2
        assert woken


def test_closing_ends_a_wait_and_later_calls_do_nothing(waiter):
    with soon(waiter.close):
        assert slept(waiter, LONG) < LONG / 2
    with contextlib.closing(Waiter([])) as successor:
        waiter.wake()
        waiter.close()
        assert slept(waiter, LONG) < LONG / 2
        assert slept(successor, 0.04) >= 0.02


def test_a_datagram_ends_every_wait_until_it_is_read(bind):
    sock = bind()
    with contextlib.closing(Waiter(sock.descriptors())) as waiter:
        with soon(sock.send, [b"x"], [sock.address]):
            assert slept(waiter, LONG) + slept(waiter, LONG) < LONG / 2
        assert len(sock.receive(8)) == 1
        assert slept(waiter, 0.04) >= 0.02


def test_any_of_several_descriptors_ends_a_wait(bind):
    sockets = [bind() for _ in range(3)]
    with contextlib.closing(Waiter([sock.fileno() for sock in sockets])) as waiter:
        for sock in sockets:
            with soon(sock.send, [b"x"], [sock.address]):
                assert slept(waiter, LONG) < LONG / 2
            assert len(sock.receive(8)) == 1
            assert slept(waiter, 0.04) >= 0.02


@only_c
@pytest.mark.parametrize("descriptors", [None, [0, "1"], [0, -1]])
def test_only_a_list_of_descriptors_is_accepted(path, descriptors):
    with pytest.raises((TypeError, ValueError)):
        Waiter(descriptors)


@unix
def test_a_descriptor_above_1024_works(bind):
    import fcntl
    import resource

    sock = bind()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 2048:
        pytest.skip("needs a limit of 2,048 descriptors")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        high = fcntl.fcntl(sock.fileno(), fcntl.F_DUPFD, 1500)
        stack.callback(os.close, high)
        waiter = stack.enter_context(contextlib.closing(Waiter([high])))
        waiter.wake()
        assert slept(waiter, LONG) < LONG / 2
        assert slept(waiter, 0.04) >= 0.02
        sock.send([b"x"], [sock.address])
        assert slept(waiter, LONG) < LONG / 2


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@unix
def test_ctrl_c_interrupts_a_wait(waiter):
    start = time.monotonic()
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
        soon(signal.pthread_kill, threading.get_ident(), signal.SIGINT),
    ):
        waiter.wait(LONG)
    assert time.monotonic() - start < LONG / 2


@unix
def test_a_harmless_signal_does_not_end_a_wait(waiter):
    with (
        handling(signal.SIGUSR1, lambda *_: None),
        soon(signal.pthread_kill, threading.get_ident(), signal.SIGUSR1),
    ):
        assert slept(waiter, 0.06) >= 0.055


def test_on_windows_ctrl_c_is_noticed_though_it_interrupts_no_system_call(path, monkeypatch):
    if path == "c" and sys.platform != "win32":
        pytest.skip("needs the C module's Windows code")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        waiter = Waiter([])
    with contextlib.closing(waiter), handling(signal.SIGINT, signal.default_int_handler):
        assert slept(waiter, 0.15) >= 0.13
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt), soon(signal.raise_signal, signal.SIGINT):
            waiter.wait(LONG)
    assert time.monotonic() - start < LONG / 2


@pytest.mark.parametrize("kind", ["eventfd where there is one", "socket pair"])
def test_a_waker_is_readable_from_wake_to_clear(monkeypatch, kind):
    if kind == "socket pair":
        monkeypatch.delattr(os, "eventfd", raising=False)
    with contextlib.closing(Waker()) as waker, selectors.DefaultSelector() as selector:
        selector.register(waker, selectors.EVENT_READ)
        waker.clear()
        assert not selector.select(0)
        for _ in range(1000):  # More than a socket pair holds, on Linux.
            waker.wake()
        assert selector.select(LONG)
        waker.clear()
        for _ in range(20):  # Windows makes a pair from TCP, so some may still be on their way.
            if sys.platform != "win32" or not selector.select(0.5):
                break
            waker.clear()
        assert not selector.select(0)
    waker.wake()
    waker.clear()
    waker.close()
    assert waker.fileno() == -1
