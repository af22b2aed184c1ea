"""The endpoint's lock in C, against its twin, `threading.RLock`."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwire._runtime.lock import new_lock

pytestmark = pytest.mark.skipif(
    type(new_lock()) is type(threading.RLock()), reason="the C module is not built"
)

CALLS = {
    "try": lambda lock: lock.acquire(blocking=False),
    "wait": lambda lock: lock.acquire(timeout=1e-4),
    "release": lambda lock: lock.release(),
    "exit": lambda lock: lock.__exit__(None, None, None),
    "owned": lambda lock: lock._is_owned(),
    "negative": lambda lock: lock.acquire(timeout=-2),
    "contrary": lambda lock: lock.acquire(False, 1),
    "huge": lambda lock: lock.acquire(timeout=1e300),
}


def outcome(call, lock):
    try:
        return CALLS[call](lock)
    except (RuntimeError, ValueError, OverflowError) as error:
        return type(error)


@pytest.fixture(scope="module")
def threads():
    with ExitStack() as cleanup:
        yield [cleanup.enter_context(ThreadPoolExecutor(1)) for _ in range(3)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(list(CALLS))), min_size=10))
def test_it_answers_each_thread_as_an_rlock_does(threads, steps):
    native, twin = new_lock(), threading.RLock()
    for thread, call in steps:
        ours, theirs = threads[thread].map(outcome, [call] * 2, [native, twin])
        assert ours == theirs


def test_threads_that_contend_never_hold_it_together(threads):
    lock, inside = new_lock(), []

    def work(turns):
        for turn in range(turns):
            # Waits that time out race with the releases.
            while not (lock.acquire() if turn % 3 else lock.acquire(timeout=1e-5)):
                pass
            with lock:
                inside.append(turn)
                if turn % 5 == 0:
                    time.sleep(0)
                assert inside == [turn]
                inside.pop()
            lock.release()
            if turn % 7 == 0:
                time.sleep(0)

    for working in [thread.submit(work, 500) for thread in threads]:
        working.result(timeout=60)
    assert lock.acquire(blocking=False)


@pytest.mark.skipif(sys.platform == "win32", reason="no signal ends a wait for a lock there")
def test_a_signal_ends_a_wait_and_leaves_the_lock_sound(threads):
    lock, ended = new_lock(), threading.Event()

    def handle(number, frame):
        if not ended.is_set():
            ended.set()
            raise TimeoutError

    def interrupt():
        while not ended.wait(0.02):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        lock.release()

    threads[0].submit(lock.acquire).result()
    previous = signal.signal(signal.SIGUSR1, handle)
    with pytest.raises(TimeoutError):
        interrupting = threads[0].submit(interrupt)
        lock.acquire()
    interrupting.result()
    signal.signal(signal.SIGUSR1, previous)
    assert not lock._is_owned()
    assert lock.acquire(blocking=False)
