"""WebTransport with a stand-in for a browser, in virtual time. web/test/browser has real ones."""

import asyncio
import json
import time
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from tools.fuzz.page import CONNECT, Page
from tools.fuzz.rogue import Rogue, Stranger, hello
from tools.fuzz.webtransport import first_frames, initial

import tickwire as tw
from support import KIB, UNRELIABLE, World, noise, numbered
from tickwire import aio
from tickwire._runtime.system import System
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.testing import Network
from tickwire_transports.packet_kinds import REFUSE
from tickwire_transports.rudp.init_packet import INIT_SIZE
from tickwire_transports.web.webtransport import alpn, certificate
from tickwire_transports.wire import varint

GOLDEN = json.loads(
    (Path(__file__).parents[1] / "protocol/webtransport-certificates.json").read_text()
)
SMALL = tw.Config(packet_budget=1024)
PATH_CHECK = b"\x04abcdef".ljust(INIT_SIZE, b"\0")  # an INIT with no versions, which draws a REFUSE


class Site(World):
    """A server with `web`, and pages that are pumped each frame."""

    def __init__(self, link=None, web=True, **options):
        super().__init__("rudp", link or tw.Link(latency=0.01))
        self.server = self.listen(web=web, **options)
        self.target = (self.hosts[self.server].ip, 7777)
        self.pages = []
        self._bridges = []

    def step(self):
        for page in self.pages:
            page.pump()
        for page, front in self._bridges:
            for packet, client, _ in front.port.receive(1000):
                front.server = client
                page.send_packet(packet)
            page.flush()
            while page.packets:
                front.send(page.packets.pop(0))
        super().step()

    def page(self, request=CONNECT, host=None, **configuration):
        page = Page(host or self.net.host(), self.target, request, **configuration)
        self.pages.append(page)
        return page

    def opened(self, request=CONNECT, **options):
        page = self.page(request, **options)
        self.until(lambda: page.status)
        return page

    def play(self, page):
        """Connect an ordinary client, whose packets the page carries."""
        host, beside = self.net.host(), self.net.host()
        self.net.set_link(host, beside, tw.Link())
        self._bridges.append((page, Stranger(beside, self.target, port=9)))
        options = {"trust": self.server.fingerprint, "config": SMALL, "wait": False}
        return self.join(self.server, (beside.ip, 9), host=host, **options)


def closed(page):
    return page.quic.is_closing()


def playing_site(link=None):
    return Site(link, config=SMALL, transports=["rudp"])


@pytest.mark.parametrize("golden", GOLDEN["certificates"], ids=lambda golden: golden["case"])
def test_the_certificate_is_the_golden_one(golden):
    made = certificate.certificate(GOLDEN["fingerprint"], golden["week"])
    assert made.public_bytes(Encoding.DER).hex() == golden["der"]
    assert (made.not_valid_after_utc - made.not_valid_before_utc).days == 13  # browsers allow 14


def test_a_page_shares_the_port_with_rudp_and_quic():
    with Site() as site:
        page = site.opened()
        pairs = [site.join(site.server, transport=name) for name in ("rudp", "quic")]
        pairs.append(site.play(page))
        for pair in pairs:
            site.check_talks(pair)
        assert [pair.peer.via for pair in pairs] == ["udp", "udp", "webtransport"]
        assert pairs[-1].peer.address[1] == page.port.address[1]
        assert {0x14E9CD29: 1, 0xC671706A: 1}.items() <= page.h3.received_settings.items()


def test_a_handshake_under_a_quic_players_connection_id_takes_none_of_its_packets():
    with Site() as site:
        pair = site.join(site.server, transport="quic")
        stranger = Stranger(site.net.host(), site.target)
        flight = first_frames(Page(site.net.host(), ("10.9.9.9", 1)))
        (connection,) = site.server._core.endpoint.connections()
        for number, frames in enumerate(flight):
            stranger.send(initial(frames, number, connection.carrier.quic.host_cid))
        site.until(stranger.receive, 1)
        site.patience = 1
        site.check_talks(pair)


def test_a_rendezvous_takes_sessions_too():
    with Site() as site:
        node = Rendezvous(site.net.host()._runtime, ("", 7000), web=tw.Web())
        address, _, fingerprint = node.invite.partition("?web#")
        ip, port = address.removeprefix("tickwire://").split(":")
        site.target = ip, int(port)
        page = site.opened()
        assert page.certificate.public_key() == certificate.private_key(fingerprint).public_key()
        page.send_packet(PATH_CHECK)
        assert site.until(lambda: page.packets)[0][0] == REFUSE


@pytest.mark.parametrize("driver", ["service thread", "asyncio"])
async def test_a_session_opens_and_answers_on_real_sockets_with_no_poll(driver):
    async with AsyncExitStack() as stack, asyncio.timeout(20):
        if driver == "asyncio":
            server = await stack.enter_async_context(aio.listen("127.0.0.1:0", web=True))
        else:
            server = stack.enter_context(tw.listen("127.0.0.1:0", web=True))
        page = Page(SimpleNamespace(_runtime=System()), server.address)
        stack.callback(page.port.close)
        while not page.packets:
            page.send_packet(PATH_CHECK)
            page.pump()
            await asyncio.sleep(0.005)
        assert page.packets[0][0] == REFUSE


def test_it_can_be_turned_off():
    with Site(web=tw.Web(webtransport=False)) as site:
        page = site.page()
        site.run(0.5)
        assert page.certificate is None
        assert page.status == 0


def test_a_cryptography_that_cannot_sign_the_certificate_is_a_clear_error(world, monkeypatch):
    def refuse(*_):
        raise UnsupportedAlgorithm("no deterministic ECDSA")

    host = world.net.host()
    monkeypatch.setattr(certificate, "certificate", refuse)
    with pytest.raises(tw.ConfigError, match=r"webtransport=False"):
        world.listen(web=True, host=host)
    world.listen(web=tw.Web(webtransport=False), host=host)  # the ports were let go


def test_a_running_server_changes_its_certificate_with_the_week(monkeypatch):
    date = 3000 * certificate.WEEK - 1
    monkeypatch.setattr(time, "time", lambda: date)
    with playing_site() as site:
        before = site.opened()
        pair = site.play(before)
        date += 1
        after = site.opened()
        for page, week in (before, 2999), (after, 3000):
            assert page.certificate == certificate.certificate(site.server.fingerprint, week)
        site.check_talks(pair)


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 200),
        ({b"origin": b"HTTPS://Game.Test"}, 200),
        ({b"origin": None}, 200),
        ({b"origin": b"https://game.test.example"}, 403),
        ({b"origin": b"https://\xff"}, 403),
        ({b":protocol": b"websocket"}, 404),
        ({b":method": b"GET", b":protocol": None}, 404),
    ],
)
def test_only_webtransport_from_an_allowed_origin_carries_packets(changes, status):
    with Site(web=tw.Web(origins=["https://game.test"])) as site:
        page = site.opened({name: value for name, value in (CONNECT | changes).items() if value})
        assert page.status == status
        site.server.poll()
        seen = site.server.stats.refused["unknown"]
        page.quic.send_datagram_frame(b"\0\x0c" + bytes(40))  # DATA for no connection
        site.run(0.05)
        assert site.server.stats.refused["unknown"] - seen == (status == 200)


def test_quic_is_not_carried_inside_a_session():
    with Site() as site:
        page = site.opened()
        page.send_packet(b"")
        page.send_packet(b"\x40" + bytes(40))
        page.send_packet(PATH_CHECK)
        site.until(lambda: page.packets)
        assert [packet[0] for packet in page.packets] == [REFUSE]
        assert site.server.stats.refused["unknown"] == 0


@pytest.mark.parametrize(("announced", "size"), [(1008, 1008), (1, 512), (1 << 40, 1200)])
def test_a_server_keeps_to_the_packet_size_that_a_client_announces(announced, size):
    with World(link=tw.Link(latency=0.01)) as world:
        server = world.listen(config=tw.Config(packet_budget=1200))
        rogue = Rogue(world.net.host(), (world.hosts[server].ip, 7777), "rudp")
        world.until(lambda: rogue.pump() or rogue.secured)
        parameters = b"".join(map(varint, (0, 1, announced)))
        limits = b"".join(map(varint, (1 << 20, 1 << 18, 1 << 20, len(parameters))))
        rogue.greet(limits + parameters + hello())
        peer = world.expect(server, tw.Connected).peer
        peer.send_reliable(noise(8 * KIB))
        world.run(0.05)
        assert size - 40 < max(map(len, rogue.receive())) <= size


@pytest.mark.slow
def test_loss_does_not_queue_a_connections_packets_behind_quics_congestion_control():
    with playing_site(tw.Link(latency=0.025, loss=0.05)) as site:
        pair = site.play(site.opened())
        sent_at = site.stream(UNRELIABLE, pair.peer, [numbered(n, 3000) for n in range(300)])
        site.run(0.2)
        delays = sorted(site.delays(pair.client, sent_at)[-150:])
        assert site.count(pair.client) > 0.7 * len(sent_at)
        assert delays[-1] < 0.1


def test_a_connections_burst_is_not_paced_a_second_time():
    with playing_site() as site:
        page = site.opened()
        pair = site.play(page)
        site.pages.clear()
        pair.peer.send_unreliable(noise(20 * KIB))
        before = pair.peer.stats.bytes_sent, page.bytes_received
        site.server.flush()
        burst = pair.peer.stats.bytes_sent - before[0]
        site.wait(0.01)  # the latency
        page.receive()
        assert page.bytes_received - before[1] > burst > 20 * KIB


def test_a_page_may_open_few_streams():
    with Site() as site:
        quic = site.opened().quic
        assert (quic._remote_max_streams_bidi, quic._remote_max_streams_uni) == (4, 8)


def test_quics_acks_ride_with_the_answers_to_what_they_acknowledge():
    with playing_site() as site:
        page = site.opened()
        site.play(page)
        site.run(0.2)
        page.send_packet(PATH_CHECK)
        page.flush()
        site.pages.clear()
        page.receive()
        site.run(0.08)
        assert len(page.receive()) == 1


def test_until_a_handshake_is_done_inside_it_a_session_is_under_congestion_control():
    with playing_site() as site:
        page = site.opened()
        site.pages.clear()
        page.receive()
        before = page.bytes_received
        for _ in range(20):  # it reads nothing, and so acknowledges nothing
            for _ in range(100):
                page.send_packet(PATH_CHECK)
            page.flush()
            site.step()
        site.run(0.1)
        page.pump()
        assert 10 * KIB < page.bytes_received - before < 20 * KIB  # the first window, and acks
        site.pages.append(page)
        site.run(0.5)
        assert len(page.packets) < 1500  # of 2,000: the rest were dropped, not kept


def test_a_session_is_closed_once_no_connection_uses_it():
    with playing_site() as site:
        idle, used = site.opened(), site.opened()
        pair = site.play(used)
        site.frame = 0.1
        site.run(7, lambda: idle.send_packet(PATH_CHECK))
        assert closed(idle)
        site.check_talks(pair)
        pair.client.close(linger=0)
        site.until(lambda: closed(used), 7)


def test_a_session_follows_its_browser_to_a_new_address():
    with playing_site() as site:
        host = site.net.host()
        page = site.opened(host=host)
        pair = site.play(page)
        host.ip = "10.9.9.9"
        page.quic.change_connection_id()
        site.check_talks(pair)


def test_closing_the_server_closes_its_sessions():
    with Site() as site:
        page = site.opened()
        site.server.close(linger=0)
        site.until(lambda: closed(page), 0.1)


def _ends_its_request(page):
    page.h3.send_data(0, b"", end_stream=True)


def _asks_twice(page):
    page.h3.send_headers(4, list(CONNECT.items()))


def _opens_a_stream(page):
    page.quic.send_stream_data(page.h3.create_webtransport_stream(0), b"data")


def _fills_its_request(page):
    page.h3.send_data(0, bytes(20 * KIB), end_stream=False)


def _opens_streams_of_no_known_type(page):
    for _ in range(30):
        page.quic.send_stream_data(page.quic.get_next_available_stream_id(True), b"\x21", True)


@pytest.mark.parametrize(
    "misuse",
    [
        _ends_its_request,
        _asks_twice,
        _opens_a_stream,
        _fills_its_request,
        _opens_streams_of_no_known_type,
    ],
)
def test_a_page_that_wants_more_than_datagrams_is_closed(misuse):
    with Site() as site:
        page = site.opened()
        misuse(page)
        site.until(lambda: closed(page), 1)


@pytest.mark.slow
def test_a_page_that_acknowledges_nothing_is_closed_before_the_server_holds_much():
    with playing_site() as site:
        page = site.opened()
        site.pages.clear()
        for _ in range(4400):  # each draws an ack, and all are sent before it is closed as unused
            page.quic.send_ping(0)
            page.flush()
            site.wait(0.00105)
            site.server.poll()
        # Forgotten, its packets are now those of no connection.
        assert 0 < site.server.stats.refused["unknown"] < 1000


def test_a_forged_source_is_sent_no_more_than_three_times_its_bytes():
    with Site() as site:
        page = Page(site.net.host(), site.target)
        site.frame = 0.5
        site.run(12)
        page.receive()
        assert 0 < page.bytes_received <= 3 * page.bytes_sent


def test_under_a_flood_of_handshakes_a_page_proves_its_address_and_gets_in():
    with Site() as site:
        forged = [Page(site.net.host(), site.target) for _ in range(16)]
        site.run(0.03)
        retried = [page for page in forged if sum(map(len, page.receive())) < 400]
        assert len(retried) >= 4
        assert site.opened().status == 200
        assert site.join(site.server).peer.via == "udp"


@pytest.mark.slow
def test_one_address_has_few_unused_sessions_even_on_loopback():
    with Site(transports=["rudp"]) as site:
        host, site.target, site.frame = site.hosts[site.server], ("127.0.0.1", 7777), 0.02
        for _ in range(68):
            site.page(host=host)
            site.run(0.06)
        site.run(0.3)
        assert sum(page.status == 200 for page in site.pages) == 64
        assert site.server.stats.refused["busy"] > 0
        site.target = (host.ip, 7777)
        assert site.opened().status == 200


def test_a_client_hello_is_sorted_whatever_the_order_of_its_datagrams():
    page = Page(Network().host(), ("10.0.0.1", 7777))
    assert len(page.sent) == 2
    for flight in page.sent, page.sent[::-1]:
        sorter = alpn.AlpnSorter()
        assert sorter.sort(flight[0], page.server) == (False, [])
        assert sorter.sort(flight[1], page.server) == (True, flight)
        assert sorter.sort(flight[0], page.server) == (True, flight[:1])


def test_a_client_hello_with_any_byte_damaged_is_sorted_without_an_error():
    page = Page(Network().host(), ("10.0.0.1", 7777))
    first, second = first_frames(page)
    outcomes = set()
    for at in 4, *range(8, 130):  # not the lengths of the frame or of the ClientHello
        sorter = alpn.AlpnSorter()
        damaged = first[:at] + bytes([first[at] ^ 0xFF]) + first[at + 1 :]
        flight = [initial(damaged, 0), initial(second, 1)]
        sorter.sort(flight[0], page.server)
        is_h3, released = sorter.sort(flight[1], page.server)
        assert released == flight
        outcomes.add(is_h3)
    assert outcomes == {True, False}


def test_client_hellos_that_never_end_are_not_held_without_bound():
    sorter, source = alpn.AlpnSorter(), ("10.0.0.2", 1)
    start = b"\x06\x00\x04\x01\xff\xff\xff"  # CRYPTO at offset 0: a ClientHello of 16 MiB
    released = [len(sorter.sort(initial(start, n), source).datagrams) for n in range(10)]
    assert released == [0] * 7 + [8, 1, 1]
    for number in range(alpn.MAX_CLIENTS):
        sorter.sort(initial(start, 0, number.to_bytes(8)), source)
    assert sorter.sort(initial(start, 10), source).datagrams == []  # the first was forgotten
