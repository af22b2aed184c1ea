"""Other threads, signals, forks and faults, arriving in the middle of an endpoint's work."""

import select
import signal
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

import tickwire as tw
from support import MODES, Loopback, World
from tickwire_transports import Connection, net

HANDSHAKES = ("tickwire_transports.rudp.", "tickwire_transports.quic.")

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")


@contextmanager
def signalled(handler, after=0.05, ready=lambda: None):
    """Run `handler` as a signal's handler, on this thread, in the middle of the block."""
    if sys.platform == "win32":  # where Ctrl-C comes on a thread of its own
        number, send = signal.SIGINT, signal.raise_signal
    else:
        number, send = signal.SIGUSR1, partial(signal.pthread_kill, threading.get_ident())
    before = signal.signal(number, handler)
    timer = threading.Timer(after, lambda: (ready(), send(number)))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(number, before)


@contextmanager
def ctrl_c(**options):
    with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, **options):
        yield


def test_every_send_that_races_with_close_is_delivered_or_refused(loopback):
    server, client, _ = loopback.pair()

    def send(thread):
        for count in range(3000):
            try:
                assert client.send_reliable([thread, count]) == 1
            except tw.NotConnected:
                return count
            if count % 20 == 0:
                client.flush()
                time.sleep(0.001)
        return 3000

    with ThreadPoolExecutor(6) as pool:
        senders = [pool.submit(send, thread) for thread in range(4)]
        loopback.receive(server, 200)
        closers = [pool.submit(client.close, linger=20) for _ in range(2)]
        assert loopback.expect(server, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
    assert [closer.result() for closer in closers] == [True, True]
    for thread, sender in enumerate(senders):
        arrived = [count for who, count in loopback.messages(server) if who == thread]
        assert arrived == list(range(sender.result()))


def test_broadcasts_from_threads_survive_kicks_and_a_close(loopback):
    server = loopback.listen()
    pairs = [loopback.join(server) for _ in range(3)]

    def broadcast(mode):
        for count in range(20_000):
            try:
                mode.send(server, count)
            except tw.NotConnected:
                return True
            time.sleep(0.001)
        return False

    with ThreadPoolExecutor(len(MODES)) as pool:
        senders = [pool.submit(broadcast, mode) for mode in MODES]
        loopback.receive(pairs[0].client, 30)
        server.kick(pairs[0].peer)
        loopback.expect(pairs[0].client, tw.Disconnected)
        assert server.close()
    assert all(sender.result() for sender in senders)
    for pair in pairs[1:]:
        assert loopback.expect(pair.client, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
        arrived = loopback.messages(pair.client, "reliable")
        assert arrived == list(range(len(arrived)))


def test_ctrl_c_ends_a_waiting_poll_and_the_endpoint_goes_on(loopback):
    pair = loopback.pair()
    with ctrl_c():
        pair.server.poll(30)
    loopback.check_talks(pair)


def test_ctrl_c_is_noticed_when_it_reaches_another_thread():
    timer = threading.Timer(0.05, signal.raise_signal, (signal.SIGINT,))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with tw.listen("127.0.0.1:0") as server, pytest.raises(KeyboardInterrupt):
            started = time.monotonic()
            timer.start()
            server.poll(4)
        assert time.monotonic() - started < 4
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_connect_and_frees_its_port(transport):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        silent.settimeout(10)
        tw.listen("127.0.0.1:0").close()  # so that the signal does not land in an import
        with ctrl_c(ready=lambda: select.select([silent], [], [], 10)):
            tw.connect(silent.getsockname(), transport=transport)
        source = silent.recvfrom(2000)[1]
    tw.listen(source).close()


def test_ctrl_c_ends_a_lingering_close_and_frees_its_port(loopback):
    server, client, peer = loopback.pair(client_config=tw.Config(background=False))
    peer.send_reliable(b"never acknowledged")
    with ctrl_c():
        server.close(linger=30)
    tw.listen(server.address).close()
    assert loopback.expect(client, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER


def test_a_signal_handler_may_close_an_endpoint_whose_poll_is_waiting(loopback):
    server, client, _ = loopback.pair()
    started = time.monotonic()
    with signalled(lambda *_: server.close(linger=4)):
        events = server.poll(30)
    assert time.monotonic() - started < 4, "close waited for the poll that it had interrupted"
    assert [event.reason for event in events] == [tw.Reason.CLOSED]
    assert loopback.expect(client, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER


def starts_on_a_connection(frame):
    """True for a call with which an endpoint turns to one of its connections.

    The calls inside that one do not count, nor do those of a handshake, which builds a connection.
    """

    def takes_a_connection(frame):
        arguments = frame.f_code.co_varnames[: frame.f_code.co_argcount]
        return any(isinstance(frame.f_locals.get(name), Connection) for name in arguments)

    return takes_a_connection(frame) and not any(
        takes_a_connection(caller) or caller.f_globals["__name__"].startswith(HANDSHAKES)
        for caller, _ in traceback.walk_stack(frame.f_back)
    )


def busy_polls(transport, on_call):
    """Poll a server with three players and three newcomers, and check that all six are served.

    `on_call(frame)` may raise where a signal could. Returns how many polls were interrupted.
    """
    interruptions, tracer = 0, sys.gettrace()
    with World(transport, tw.Link(latency=0.01)) as world:
        server = world.listen(config=tw.Config(background=False))
        pairs = [world.join(server) for _ in range(3)]
        newcomers = [world.connect(server, wait=False) for _ in range(3)]
        server.send_unreliable(b"stir")
        with world.unpolled(server):
            for _ in range(8):
                sys.settrace(lambda frame, *_: on_call(frame))
                try:
                    world.poll(server)
                except KeyboardInterrupt:
                    interruptions += 1
                finally:
                    sys.settrace(tracer)
                world.step()
        world.until(lambda: all(client.connected for client in newcomers), 2)
        assert len(server.peers) == 6
        for pair in pairs:
            world.check_talks(pair)
    return interruptions


def test_ctrl_c_between_two_connections_of_a_poll_strands_none(transport):
    """A first run finds the places. A signal cannot land in compiled code, which has fewer."""
    places = {}

    def note(frame):
        if starts_on_a_connection(frame):
            places[frame.f_code] = None

    def interrupt(frame):
        if frame.f_code in pending and starts_on_a_connection(frame):
            pending.clear()
            raise KeyboardInterrupt

    busy_polls(transport, note)
    assert places
    for place in places:
        pending = [place]
        assert busy_polls(transport, interrupt) == 1, place


def test_ctrl_c_in_authenticate_leaves_that_login_for_the_next_poll(world):
    logins = []

    def authenticate(attempt):
        logins.append(attempt.login)
        if len(logins) == 1:
            raise KeyboardInterrupt
        return attempt.login

    server = world.listen(authenticate=authenticate)
    newcomers = [world.connect(server, login=name, wait=False) for name in "abc"]
    with pytest.raises(KeyboardInterrupt):
        world.run(1)
    world.until(lambda: all(client.connected for client in newcomers), 1)
    assert sorted(peer.user for peer in server.peers) == ["a", "b", "c"]
    assert len(logins) == 4


def test_a_fault_in_the_service_thread_is_raised_by_the_next_poll(monkeypatch):
    fault = threading.Event()
    failed = threading.Event()
    open_socket = net.open_socket

    def open_faulty(*arguments, **options):
        port = open_socket(*arguments, **options)
        receive = port.receive

        def receive_or_fail(limit):
            if fault.is_set() and threading.current_thread().name == "tickwire-service":
                fault.clear()
                failed.set()
                raise MemoryError("made for the test")
            return receive(limit)

        port.receive = receive_or_fail
        return port

    with Loopback() as loopback:
        bystander = loopback.pair()
        with monkeypatch.context() as patch:
            patch.setattr(net, "open_socket", open_faulty)
            server = loopback.listen()
        pair = loopback.join(server)
        fault.set()
        assert failed.wait(10)
        with pytest.raises(MemoryError, match="made for the test"):
            server.poll(10)
        loopback.check_talks(pair)
        for served in (bystander, pair):
            with loopback.unpolled(served.server):
                served.client.send_reliable(b"for the service thread to acknowledge")
                loopback.until(lambda p=served: not p.client.server.queued("reliable"), 3)


@pytest.mark.once
def test_exit_is_prompt_while_threads_poll_and_send_to_a_peer_that_is_silent(spawn):
    child = spawn("""
        import atexit, os, sys, threading, time
        atexit.register(lambda: print(time.monotonic() - leaving < 5))
        os.dup2(1, 2)
        import tickwire as tw

        server = tw.listen("127.0.0.1:0")
        silent = tw.connect(server.invite(), config=tw.Config(background=False))
        peer = server.poll(10)[0].peer

        def poll():
            while True:
                server.poll(60)

        def send():
            try:
                while True:
                    peer.send_reliable(b"tick")
                    time.sleep(0.001)
            except tw.NotConnected:
                pass

        for work in (poll, send):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        leaving = time.monotonic()
    """)
    assert child.stdout.read() == "True\n"
    assert child.wait() == 0


@posix
@pytest.mark.parametrize(
    ("deed", "outcome"),
    [
        ("pass", "done"),
        ("client.close(linger=50)", "done"),
        ("client.send(1); client.flush()", "NotConnected"),
    ],
)
def test_a_forked_child_never_speaks_with_its_parents_keys(spawn, deed, outcome):
    with Loopback() as loopback:
        server = loopback.listen()
        child = spawn(
            """
            import os, sys, time, warnings
            import tickwire as tw

            warnings.simplefilter("ignore")
            client = tw.connect(sys.argv[1])
            time.sleep(0.15)  # the service thread is now watching the socket
            if not os.fork():
                try:
                    exec(sys.argv[2])
                    print("done")
                except tw.NotConnected:
                    print("NotConnected")
                with tw.listen("127.0.0.1:0") as own, tw.connect(own.invite()):
                    sys.exit(0)
            client.send_reliable(os.wait()[1])
            sys.stdin.read()
            """,
            server.invite(),
            deed,
        )
        assert loopback.receive(server, 1, timeout=10) == [0]
        assert child.stdout.readline().strip() == outcome
        (peer,) = server.peers
        peer.send_reliable(b"for the parent's service thread")
        loopback.until(lambda: not peer.queued("reliable"), 3)
        assert peer.connected
        assert peer.stats.duplicates == 0  # "replayed" would count a slow handshake's resends too
        child.stdin.close()
