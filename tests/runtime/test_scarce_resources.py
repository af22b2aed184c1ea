"""Opening an endpoint in a process that is short of descriptors or threads."""

import sys
import threading

import pytest

import tickwire as tw

# The process is new, so whatever tickwire imports on first use is imported under the limit.
SHORT_OF_DESCRIPTORS = """
    import asyncio, errno, os, resource, sys
    import tickwire as tw
    from tickwire import aio

    def take_all():
        taken = []
        try:
            while True:
                taken.append(os.dup(1))
        except OSError:
            return taken

    def close_when_open(opening):
        async def run():
            await (await opening).close()
        loop.run_until_complete(run())

    transport, loop, errors = sys.argv[2], asyncio.new_event_loop(), []
    if sys.argv[1] in ("connect", "connect_local", "session"):
        server = tw.listen("127.0.0.1:0", transports="rudp", config=tw.Config(background=False))
        invite = server.invite()
    attempt = {
        "listen": lambda: tw.listen("127.0.0.1:0", transports=transport).close(),
        "aio.listen": lambda: close_when_open(aio.listen("127.0.0.1:0", transports=transport)),
        "connect": lambda: tw.connect(invite, transport=transport, wait=False).close(linger=0),
        "connect_local": lambda: server.connect_local().close(linger=0),
        "session": lambda: tw.host_session(rendezvous=invite, wait=False).close(linger=0),
        "discover": lambda: tw.discover().close(),
    }[sys.argv[1]]
    tw._runtime.system.System.interfaces = lambda self: []  # so that a query stays on loopback
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    taken = take_all()
    for spare in range(12):
        try:
            attempt()
            break
        except tw.ListenError as error:
            errors.append(error)  # its traceback keeps the collector from closing anything
            assert error.errno == errno.EMFILE and "too many open files" in str(error), error
        regained = take_all()
        assert len(regained) == spare, (spare, regained)
        for descriptor in (*regained, taken.pop()):
            os.close(descriptor)
    print("opened" if 0 < len(errors) == spare else errors)
"""


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_NOFILE")
@pytest.mark.parametrize(
    ("call", "transport"),
    [
        *((call, each) for call in ("listen", "connect") for each in ("rudp", "quic")),
        *((call, "rudp") for call in ("aio.listen", "connect_local", "session", "discover")),
    ],
)
def test_too_few_descriptors_are_a_listen_error_and_none_stays_taken(spawn, call, transport):
    assert spawn(SHORT_OF_DESCRIPTORS, call, transport).stdout.read() == "opened\n"


def test_with_no_thread_to_spare_the_port_is_freed_and_a_later_server_is_served(
    monkeypatch, transport
):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    foreground = tw.Config(background=False)
    with tw.listen("127.0.0.1:0", config=foreground) as earlier:
        address = earlier.address
    for thread in threading.enumerate():
        if thread.name == "tickwire-service":
            thread.join(5)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(tw.ListenError, match="No thread"):
            tw.listen(address)
        with pytest.raises(tw.ListenError, match="No thread"):
            tw.connect(("localhost", address[1]), transport=transport, config=foreground)
    with tw.listen(address) as server, tw.connect(server.invite(), transport=transport) as client:
        assert client.connected
