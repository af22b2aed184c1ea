"""The C module in a child process whose C library is interposed. Each case is a function here."""

import ctypes
import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from net_support import linux_calls

from tickwire_transports.net import udp

SIZES = [bytes(size) for size in range(1, 21)]


def knob(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(None), name)


def an_empty_socket_a_lone_datagram_and_a_batch_cost_one_call_each(a, b):
    calls = knob("calls")
    for sent in ([], [b"lone"], SIZES):
        calls.value = 0
        a.send(sent, [b.address] * len(sent))
        assert calls.value == (len(sent) > 1)
        calls.value = 0
        assert (len(b.receive(256)), calls.value) == (len(sent), 1)


def refused_batching_loses_nothing_and_is_not_tried_again(a, b, refusal=errno.ENOSYS):
    knob("refusal").value = refusal
    for _ in range(2):
        knob("calls").value = 0
        a.send(SIZES, [b.address] * len(SIZES))
        assert [data for data, _, _ in b.receive(256)] == SIZES
    assert (knob("calls").value, a.send_errors) == (0, 0)
    assert "batching" not in a.fast_paths | b.fast_paths


def a_sandbox_that_forbids_batching_is_a_refusal_too(a, b):
    refused_batching_loses_nothing_and_is_not_tried_again(a, b, errno.EPERM)


def setting_the_wall_clock_ages_no_datagram(a, b):
    for step in (3600, -3600):
        a.send(SIZES[:2], [b.address] * 2)
        time.sleep(0.002)
        knob("clock_step").value = step
        assert [age for _, _, age in b.receive(1) + b.receive(8)] == [0, 0]


def a_reset_between_datagrams_hides_none(a, b):
    """Microsoft's page on `recvfrom`: WSAECONNRESET on UDP is about an earlier send."""
    knob("refusal").value = errno.ENOSYS
    a.send(SIZES, [b.address] * len(SIZES))
    knob("resets").value = 30
    assert [data for data, _, _ in b.receive(256)] == SIZES
    assert knob("resets").value == 0


LINUX_CASES = [
    an_empty_socket_a_lone_datagram_and_a_batch_cost_one_call_each,
    refused_batching_loses_nothing_and_is_not_tried_again,
    a_sandbox_that_forbids_batching_is_a_refusal_too,
    setting_the_wall_clock_ages_no_datagram,
]


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
@pytest.mark.parametrize("path", ["c"], indirect=True)
@pytest.mark.parametrize(
    "case",
    [
        a_reset_between_datagrams_hides_none.__name__,
        *(pytest.param(case.__name__, marks=linux_calls) for case in LINUX_CASES),
    ],
)
def test_under_interposition(path, needs, tmp_path_factory, case):
    needs(shutil.which("cc"), "a C compiler")
    library = tmp_path_factory.getbasetemp() / "interpose.so"
    if not library.exists():
        source = Path(__file__).with_name("interpose.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    command = [sys.executable, __file__, case]
    subprocess.run(command, env=os.environ | {"LD_PRELOAD": preload}, check=True, timeout=60)


if __name__ == "__main__":
    globals()[sys.argv[1]](udp.open_socket("127.0.0.1", 0), udp.open_socket("127.0.0.1", 0))
