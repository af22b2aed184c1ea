"""An endpoint that is dropped while open gives a `ResourceWarning`, and no other does."""

import gc
import warnings
from contextlib import contextmanager, suppress

import pytest

import tickwire as tw
from tickwire.testing import Network


@contextmanager
def warned():
    gc.collect()
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
        gc.collect()
    texts += [str(each.message) for each in caught if each.category is ResourceWarning]


def test_a_dropped_client_warns_and_stays_open(world):
    server = world.listen()
    with warned() as texts:
        peer = tw.connect(server.invite(), transport=world.transport, network=world.net).server
    [text] = texts
    assert "Client" in text and "close()" in text
    peer.send_reliable(b"still here")
    assert world.receive(server, 1) == [b"still here"]


def test_every_other_kind_of_endpoint_warns():
    net = Network()
    with warned() as texts:
        tw.listen(":7777", network=net.host()).connect_local()
        tw.host_session(rendezvous=net.rendezvous(), network=net.host())
        tw.discover(network=net.host())
    assert sorted(text.split()[2] for text in texts) == ["Client", "Discovery", "Server", "Session"]


def test_an_endpoint_that_is_closed_or_never_opened_does_not(world):
    server = world.listen()
    options = {"transport": world.transport, "network": world.net}
    with warned() as texts:
        tw.connect(server.invite(), **options).close()
        tw.connect(server.invite(), **options).close(wait=False)
        with tw.listen(":7778", network=world.net) as other:
            local = other.connect_local()
        del other, local
        server.accepting = False
        with suppress(tw.ConnectError):
            tw.connect(server.invite(), **options)
        refused = tw.connect(server.invite(), wait=False, **options)
        world.run(1)
        del refused
        with suppress(tw.ConfigError):
            tw.discover("no schema")
    assert texts == []


@pytest.mark.once
def test_a_program_that_exits_with_its_endpoints_open_does_not(spawn):
    child = spawn("""
        import os, warnings
        os.dup2(1, 2)
        warnings.simplefilter("always", ResourceWarning)
        import tickwire as tw
        from tickwire.testing import Network

        server = tw.listen("127.0.0.1:0")
        client = tw.connect(server.invite())
        simulated = tw.listen(":7777", network=Network())
    """)
    assert child.stdout.read() == ""
