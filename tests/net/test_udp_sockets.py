"""What both paths promise, on real loopback sockets."""

import errno
import gc
import random
import socket
import sys
import threading
import time
import tracemalloc

import pytest
from net_support import (
    LINUX_CALLS,
    collect,
    linux_calls,
    needs_ipv6,
    needs_second_ip,
    only_c,
    payloads,
    send_to,
)

from tickwire_transports.net import udp

linux = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's loopback")
SO_NO_CHECK = 11


@pytest.mark.parametrize("ip", ["127.0.0.1", pytest.param("::1", marks=needs_ipv6)])
def test_a_datagram_arrives_with_its_senders_address(bind, ip):
    a, b = bind(ip), bind(ip)
    assert b.receive(8) == []
    a.send([b"hello"], [b.address])
    [(data, address, age)] = collect(b, 1)
    assert (data, address, a.address[0]) == (b"hello", a.address, ip)
    assert 0 <= age < 5


@pytest.mark.parametrize(
    "sizes",
    [
        [1200] * 60,
        [10] * 150,
        [100, 100, 40, 100, 100],
        [40, 100, 100, 40, 40],
        [0, 0, 5, 5, 0, 5],
        [9000] * 8,
        list(range(1, 100)),
    ],
)
def test_sizes_and_order_survive_batching(bind, sizes):
    a, b = bind(), bind()
    sent = [random.Random(i).randbytes(size) for i, size in enumerate(sizes)]
    send_to(a, b.address, sent)
    assert payloads(b, len(sent)) == sent
    assert a.send_errors == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_mixed_batch_reaches_the_right_sockets(bind, seed):
    rng = random.Random(seed)
    sender, receivers = bind(), [bind() for _ in range(3)]
    plan = []
    while len(plan) < 120:
        to, size = rng.choice(receivers), rng.choice([0, 1, 50, 51, 1200])
        plan += [(rng.randbytes(size), to) for _ in range(rng.choice([1, 1, 2, 5]))]
    sender.send([data for data, _ in plan], [to.address for _, to in plan])
    for receiver in receivers:
        expected = [data for data, to in plan if to is receiver]
        assert payloads(receiver, len(expected)) == expected


@pytest.mark.parametrize("limit", [1, 7, 32, 50, 100])
def test_only_a_drained_socket_gives_less_than_the_limit(bind, limit):
    a, b = bind(), bind()
    sent = [bytes(size) for size in range(1, 101)]
    send_to(a, b.address, [bytes(9001), *sent[:3], bytes(9002), *sent[3:]])
    if sys.platform != "linux":
        time.sleep(0.1)  # Only there is loopback known to deliver at once.
    assert b.receive(0) == []
    for start in range(0, 101, limit):
        assert [data for data, _, _ in b.receive(limit)] == sent[start : start + limit]


def test_datagrams_over_9000_bytes_are_dropped(bind):
    a, b = bind(), bind()
    send_to(a, b.address, [bytes(9001), bytes(9001), b"tail", bytes(30000), bytes(9000)])
    assert payloads(b, 2) == [b"tail", bytes(9000)]


BAD_ADDRESSES = {
    "a name": lambda port: ("localhost", port),
    "empty": lambda port: ("", port),
    "embedded NUL": lambda port: ("127.0.0.1\0", port),
    "lone surrogate": lambda port: ("\ud800", port),
    "overlong": lambda port: ("1" * 500, port),
    "wrong family": lambda port: ("::1", port),
    "unknown scope": lambda port: ("::1%no-such-device", port),
    "port too high": lambda port: ("127.0.0.1", port + 2**16),
    "port negative": lambda port: ("127.0.0.1", port - 2**16),
    "port huge": lambda port: ("127.0.0.1", port + 2**70),
    "port as text": lambda port: ("127.0.0.1", str(port)),
    "bad source": lambda port: ("127.0.0.1", port, "nonsense"),
    "four parts": lambda port: ("127.0.0.1", port, 0, 0),
    "unhashable": lambda port: ([], port),
    "no parts": lambda port: (),
    "no tuple": lambda port: None,
}


@pytest.mark.parametrize("kind", BAD_ADDRESSES)
def test_a_bad_address_is_counted_and_stops_nothing(bind, kind):
    a, b = bind(), bind("")
    good, bad = ("127.0.0.1", b.address[1]), BAD_ADDRESSES[kind](b.address[1])
    before = a.fast_paths
    a.send([b"1", b"x", b"x", b"2"], [good, bad, bad, good])
    assert payloads(b, 2) == [b"1", b"2"]
    assert (a.send_errors, a.fast_paths) == (2, before)


@only_c
@linux_calls
def test_an_address_that_the_kernel_finds_invalid_is_not_blamed_on_gso(bind):
    a, b = bind("0.0.0.0"), bind()
    before = a.fast_paths
    invalid = (*b.address, "224.0.0.1")  # A group cannot be a source: EINVAL, as for refused GSO.
    a.send([b"x", b"x", b"ok"], [invalid, invalid, b.address])
    assert payloads(b, 1) == [b"ok"]
    assert (a.send_errors, a.fast_paths) == (2, before)


def test_a_datagram_that_is_too_big_or_has_no_address_is_counted(bind):
    a, b = bind(), bind()
    a.send([bytes(70000), None, bytearray(b"ok"), b"spare"], [b.address] * 3)
    assert payloads(b, 1) == [b"ok"]
    assert a.send_errors == 3


def test_a_departed_peer_does_not_disturb_the_socket(bind):
    server, gone, staying = bind(), bind(), bind()
    gone.close()
    send_to(server, gone.address, [b"anyone?"] * 3)
    staying.send([b"here"], [server.address])
    assert payloads(server, 1) == [b"here"]


def test_a_closed_socket_leaves_its_reused_descriptor_alone(bind):
    a, old = bind(), bind()
    receive, send = old.receive, old.send
    old.close()
    new = bind()
    old.close()
    a.send([b"for the new one"], [new.address])
    send([b"ghost"], [a.address])
    assert (receive(8), old.fileno(), old.send_errors) == ([], -1, 0)
    assert payloads(new, 1) == [b"for the new one"]
    assert a.receive(8) == []


@pytest.mark.parametrize("host", ["127.0.0.1", "", pytest.param("::", marks=needs_ipv6)])
def test_a_port_in_use_is_refused(bind, host):
    port = bind(host).address[1]
    with pytest.raises(OSError) as caught:
        bind(host, port)
    assert caught.value.errno == errno.EADDRINUSE


@linux
@needs_ipv6
def test_a_port_taken_only_for_ipv6_does_not_give_half_a_server(bind):
    with pytest.raises(OSError, match="in use"):
        bind("", bind("::1").address[1])


@pytest.mark.parametrize(
    ("host", "port", "cause"), [("localhost", 0, "literal"), ("127.0.0.1", 65536, "port 65536")]
)
def test_a_bad_bind_address_names_the_cause(bind, host, port, cause):
    with pytest.raises(OSError, match=cause):
        bind(host, port)


@needs_ipv6
@pytest.mark.parametrize("host", ["", "::"])
@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_a_dual_stack_socket_talks_to_both_families_unmapped(bind, host, ip):
    server, client = bind(host), bind(ip)
    client.send([b"ping"], [(ip, server.address[1])])
    [(_, address, _)] = collect(server, 1)
    assert address == client.address
    send_to(server, address, [b"pong"] * 3)
    assert payloads(client, 3) == [b"pong"] * 3


@pytest.mark.parametrize(
    ("host", "own", "dialled"),
    [
        pytest.param("0.0.0.0", "127.0.0.1", "127.0.0.2", marks=needs_second_ip),
        pytest.param("", "127.0.0.1", "127.0.0.2", marks=needs_second_ip),
        pytest.param("", "::1", "::1", marks=needs_ipv6),
    ],
)
def test_a_reply_leaves_from_the_address_that_was_dialled(bind, path, host, own, dialled):
    if (sys.platform, path) == ("win32", "portable"):
        pytest.skip("Python has no recvmsg on Windows")
    server, client = bind(host, reply_source=True), bind(own)
    target = (dialled, server.address[1])
    client.send([b"ping"], [target])
    [(_, address, _)] = collect(server, 1)
    assert address == (*client.address, dialled)
    send_to(server, address, [b"pong"] * 3 + [b"longer"])
    assert [source for _, source, _ in collect(client, 4)] == [target] * 4


@linux
@pytest.mark.parametrize("host", ["", "0.0.0.0"])
def test_a_broadcast_is_answered_from_a_real_address(bind, host):
    server, client = bind(host, reply_source=True), bind()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    client.send([b"anyone?"], [("127.255.255.255", server.address[1])])
    [(_, address, _)] = collect(server, 1)
    assert address == (*client.address, "127.0.0.1")


def test_a_socket_on_one_address_has_no_need_of_reply_sources(bind):
    server, client = bind(reply_source=True), bind()
    client.send([b"ping"], [server.address])
    assert collect(server, 1)[0][1] == client.address


def test_a_sender_keeps_one_address_object(bind):
    a, b = bind(), bind()
    seen = []
    for _ in range(2):
        a.send([b"x"], [b.address])
        seen.append(collect(b, 1)[0][1])
    assert seen[0] is seen[1]


def test_threads_on_separate_sockets_never_see_each_others_data(bind):
    def echo(sock, sent, results):
        for _ in range(40):
            send_to(sock, sock.address, sent)
            results.append(payloads(sock, len(sent)) == sent)

    results = []
    threads = [
        threading.Thread(target=echo, args=(bind(), [bytes([i]) * n for n in range(20)], results))
        for i in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 120


def test_io_paths_say_what_is_in_use_and_why(path):
    found = {name: (used, why) for name, used, why in udp.io_paths()}
    assert list(found) == ["C module", "batching", "GSO", "GRO", "timestamps", "socket buffer"]
    assert "KiB granted" in found.pop("socket buffer")[1]
    if path == "portable":
        assert found["C module"] == (False, "TICKWIRE_PORTABLE_IO is set")
        assert not any(used for used, _ in found.values())
    else:
        assert (found["C module"][0], found["batching"][0]) == (True, LINUX_CALLS)


@only_c
def test_a_busy_thread_gets_no_turn_while_datagrams_move(bind):
    """Each turn that it got would cost the frame a switch interval, of 5 ms."""
    a, b = bind(), bind()
    sent = [bytes(size) for size in range(1, 41)]
    turns, done = [], threading.Event()

    def busy():
        while not done.wait(0.0001):
            turns.append(None)

    thread = threading.Thread(target=busy)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # so that it runs only if the GIL is given up
    try:
        thread.start()
        before, received = len(turns), 0
        for _ in range(20):
            send_to(a, b.address, sent)
            received += len(b.receive(64))
        assert (len(turns), received > 0) == (before, True)
    finally:
        sys.setswitchinterval(interval)
        done.set()
        thread.join()


@only_c
def test_a_source_that_cannot_be_one_falls_back_to_the_default(bind):
    if LINUX_CALLS:
        pytest.skip("Linux never names such a source")
    a, b = bind("0.0.0.0"), bind()
    a.send([b"x"], [(*b.address, "255.255.255.255")])
    assert (payloads(b, 1), a.send_errors) == ([b"x"], 0)


def test_the_reason_for_a_lost_datagram_is_kept(bind):
    a, b = bind(), bind()
    a.send([bytes(65_535), b"ok"], [b.address] * 2)
    assert (a.send_errors, a.last_send_error) == (1, errno.EMSGSIZE)


@only_c
@linux_calls
def test_age_is_the_time_spent_waiting(bind):
    a, b = bind(), bind()
    for _ in range(50):  # The kernel switches timestamps on a moment after it is first asked.
        start = time.monotonic()
        a.send([b"x"], [b.address])
        time.sleep(0.02)
        [(_, _, age)] = b.receive(8)
        if age >= 0.019:
            break
    assert 0.019 <= age <= time.monotonic() - start + 0.001


@only_c
@linux_calls
def test_coalesced_runs_stay_near_the_limit(bind, needs):
    a, b = bind(), bind()
    needs({"GSO", "GRO"} <= a.fast_paths, "a kernel with UDP GSO and GRO")
    send_to(a, b.address, [b"x"] * 640)
    assert len(b.receive(1)) == 64
    assert len(b.receive(256)) == 256


@only_c
@linux_calls
def test_a_refusal_of_gso_loses_nothing_and_is_remembered(bind, needs):
    a, b = bind(), bind()
    needs("GSO" in a.fast_paths, "a kernel with UDP GSO")
    a.socket.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)  # GSO needs checksums.
    sent = [bytes([i]) * 100 for i in range(70)]
    for _ in range(2):
        send_to(a, b.address, sent)
        assert payloads(b, 70) == sent
        assert "GSO" not in a.fast_paths
    assert a.send_errors == 0


@only_c
def test_a_finalizer_that_receives_cannot_corrupt_the_shared_buffers(bind):
    a, b, other = bind(), bind(), bind()
    sent = [bytes([i]) * i for i in range(30)]
    send_to(a, b.address, sent)

    def intrude(phase, info):
        send_to(a, other.address, [b"intruder" * n for n in range(30)])
        other.receive(64)

    thresholds = gc.get_threshold()
    hoard = [(i, i, i) for i in range(3000)]  # Tuples from the free list start no collection.
    gc.callbacks.append(intrude)
    gc.set_threshold(1)
    try:
        received = b.receive(64)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(intrude)
    del hoard
    assert [data for data, _, _ in received] == sent
    assert gc.isenabled()


@only_c
@linux
def test_ever_new_addresses_do_not_grow_memory_without_bound(bind):
    a, b = bind("0.0.0.0"), bind()

    def meet(first, count):
        for start in range(first, first + count, 128):
            ips = [f"127.1.{i >> 8}.{i & 255}" for i in range(start, start + 128)]
            a.send([b"x"] * 128, [(*b.address, ip) for ip in ips])
            assert [address[0] for _, address, _ in collect(b, 128)] == ips

    tracemalloc.start()
    try:
        meet(0, 16384)
        _, one_round = tracemalloc.get_traced_memory()
        meet(16384, 2 * 16384)
        _, three_rounds = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert three_rounds < 2 * one_round
