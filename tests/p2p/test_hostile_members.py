"""Bytes and control messages that no honest member, stranger or LAN host would send."""

import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import force_setattr, replace

import tickwire as tw
from support import KIB
from tickwire._api.setup import runtime_of
from tickwire._engine.core import Core
from tickwire._engine.greetings import hello, write
from tickwire._engine.role import Role
from tickwire._engine.wiring import settings_for
from tickwire._identity.identity import signing_key
from tickwire._identity.invites import parse_target
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.rendezvous._punching import candidate
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _lan as lan_wire
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire import _roster as rosters
from tickwire_transports.credentials import Credentials
from tickwire_transports.wire import Malformed

IDENTITY = tw.Identity.generate()
KEY, CODE, NONCE = IDENTITY.fingerprint, "K7QM-4XPD", bytes(8)
ROSTER = rosters.Roster(CODE, 1, 4, 0, False, True, [rosters.Entry(0, KEY, b"", None)], [])
SIGNED = rosters.sign(ROSTER, signing_key(IDENTITY))
SEALED = messages.SealedRecord(messages.SessionRecord(CODE, 4, 0, 0, [KEY]), bytes(32))
ADVERT = lan_wire.Advert(KEY, "name", b"\xc0", "schema", 1, 2, CODE, None)

# Each parser, and something that it accepts.
PARSERS = {
    messages.read_request: messages.write_greeting(messages.EnterSession(CODE, SEALED)),
    messages.read_member_greeting: messages.write_greeting(messages.JoinRequest(CODE, b"hello")),
    messages.read_to_rendezvous: messages.write(messages.MemberList(1, [KEY])),
    messages.read_from_rendezvous: messages.write(
        messages.Registered(bytes(6), ("a", 1), [("b", 2)], SEALED)
    ),
    messages.read_from_member: messages.write(messages.Admitted(b"\xc0", SIGNED)),
    messages.read_about_route: messages.write(messages.RouteInfo(bytes(16), False)),
    rosters.read_roster: SIGNED.body,
    datagrams.read_relayed: datagrams.RELAY_PREFIX + bytes(30),
    datagrams.read_probe: datagrams.ProbeKey(b"a", b"b").write(datagrams.PING, 1),
    lan_wire.read_query: lan_wire.write_query(lan_wire.Query(NONCE, b"")),
    lambda data: lan_wire.read_answer(data, NONCE): b"\x0a\x08\x01"
    + NONCE
    + messages.write(ADVERT),
}


@pytest.mark.once
@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
@settings(max_examples=40)
@given(place=st.integers(0, 200), removed=st.integers(0, 200), added=st.binary(max_size=9))
def test_a_parser_accepts_or_refuses_and_does_nothing_else(parser, place, removed, added):
    good = PARSERS[parser]
    assert parser(good) is not None
    place %= len(good)
    with contextlib.suppress(Malformed):
        parser(good[:place] + added + good[place + removed :])


def test_a_roster_counts_only_as_its_host_signed_it():
    assert rosters.verify(SIGNED, KEY, CODE) == ROSTER
    other = tw.Identity.generate()
    twice = replace(ROSTER, last_id=1, entries=[*ROSTER.entries, rosters.Entry(1, KEY, b"", None)])
    for signed, key, code in [
        (replace(SIGNED, body=messages.write(replace(ROSTER, size=5))), KEY, CODE),
        (rosters.sign(ROSTER, signing_key(other)), KEY, CODE),
        (rosters.sign(ROSTER, signing_key(other)), other.fingerprint, CODE),
        (rosters.sign(twice, signing_key(IDENTITY)), KEY, CODE),
        (SIGNED, KEY, "ZZZZ-ZZZZ"),
    ]:
        with pytest.raises(Malformed):
            rosters.verify(signed, key, code)


@pytest.mark.parametrize(
    "ip",
    ["127.0.0.1", "0.0.0.0", "224.0.0.1", "255.255.255.255", "169.254.0.9", "fe80::1%1", "a.b"],
)
def test_a_member_cannot_have_another_ping_a_special_address(ip):
    assert candidate((ip, 9), loopback=False) is None


def test_a_session_on_loopback_pings_only_loopback():
    assert candidate(("127.0.0.1", 9), loopback=True) == ("127.0.0.1", 9)
    assert candidate(("192.0.2.1", 9), loopback=True) is None
    assert candidate(("192.0.2.1", 9), loopback=False) == ("192.0.2.1", 9)


class Stranger(Role):
    """Speaks the protocol on a host of the simulated network, and says what a test tells it to."""

    def __init__(self, party, request=None):
        self.party, self.records, self.refusals = party, [], []
        machine, config = runtime_of(party.net.host(), None), tw.Config()
        codec = Codec(layout(None), "client", config.max_message_size)
        self.core = Core(machine, machine.bind("", 0, False), codec, config)
        self.settings = settings_for(config, codec.layout, 1, config.retry)
        self.credentials = Credentials(signing_key(tw.Identity.generate()))
        self.key = self.credentials.fingerprint
        self.rendezvous = None
        self.core.start(self)
        if request is not None:
            self.rendezvous = RendezvousClient(
                self.core,
                parse_target(party.invite, None),
                self.credentials,
                request(self),
                lambda record, moved, now: self.records.append(self.rendezvous.sealed),
                lambda ending, now: self.refusals.append(ending),
            )
            self.rendezvous.tick(0.0)
            party.until(lambda: self.records or self.refusals)

    def handle_opening(self, connection, now):
        if self.rendezvous is not None and connection.owner is self.rendezvous:
            self.rendezvous.handle_readable(connection, now)

    def send(self, message):
        self.rendezvous.send(message, self.core.time())
        self.party.run(0.2)

    def dial_and_greet(self, address, greeting):
        """The connection, two seconds after it has been dialled."""
        core = self.core
        connection = core.endpoint.dial("rudp", self.settings, address, None, 0.0, self.credentials)
        connection.accept_control(lambda data, now: None)
        self.party.run(1)
        if connection.secured:
            connection.greet(greeting, core.time())
        self.party.run(1)
        return connection

    def address_of(self, index):
        return self.rendezvous.relay.address_of(self.records[-1].record.keys[index])


def guest_of(party, member):
    return Stranger(party, lambda stranger: messages.EnterSession(member.code, None))


def test_a_guest_cannot_change_the_session_or_reach_any_member_but_the_host(party):
    node = party.start_node()
    host, member = party.gather(2)
    guest = guest_of(party, host)
    record = guest.records[0].record
    guest.send(messages.MemberList(99, [guest.key]))
    guest.send(messages.HostLost(0))
    assert not guest.dial_and_greet(
        guest.address_of(1), messages.write_greeting(messages.MeshRequest(0, 1))
    ).secured
    assert guest.records[-1].record == record
    assert node.stats.relay_drops["no_recipient"] > 0
    party.check_mesh_talks([host, member])


def test_a_guest_is_not_kept_for_long(party):
    node = party.start_node()
    guest_of(party, party.found())
    party.net.advance(32)
    assert node.stats.connections == 1


def test_a_forged_or_borrowed_record_restores_no_session(party):
    node = party.start_node()
    host = party.found()
    sealed = guest_of(party, host).records[0]
    host.close()

    def forged(stranger):
        return messages.EnterSession(
            host.code, replace(sealed, record=replace(sealed.record, keys=[stranger.key]))
        )

    for request in (forged, lambda stranger: messages.EnterSession(host.code, sealed)):
        assert Stranger(party, request).refusals[0].reason is tw.Reason.NOT_FOUND
    assert node.stats.sessions == 0


def test_a_flood_of_control_messages_ends_only_its_sender(party):
    party.start_node()
    members = party.gather(2, relay_only=True)
    flooder = guest_of(party, members[0])
    for _ in range(600):
        flooder.rendezvous.send(messages.HostLost(0), flooder.core.time())
    assert party.until(lambda: flooder.refusals)[0].reason is tw.Reason.PROTOCOL_ERROR
    party.check_mesh_talks(members)


def test_a_host_cannot_make_the_rendezvous_send_without_limit(party):
    node = party.start_node()
    host = Stranger(party, lambda stranger: messages.CreateSession(64))
    code = host.records[0].record.code
    guests = [Stranger(party, lambda _: messages.EnterSession(code, None)) for _ in range(8)]
    keys = [host.key, *(tw.Identity.generate().fingerprint for _ in range(63))]
    totals, began = node.core.endpoint.totals, party.time()
    before = totals.bytes_sent
    for serial in range(1, 101):
        host.rendezvous.send(messages.MemberList(serial, keys), host.core.time())
        party.step()
    assert totals.bytes_sent - before < (512 + 64 * (party.time() - began)) * KIB
    party.until(lambda: all(guest.records[-1].record.serial == 100 for guest in guests), 3)


def test_nobody_but_a_server_can_take_over_its_code(party):
    node = party.start_node()
    server = party.serve()
    guest = Stranger(party, lambda stranger: messages.EnterServer(server.code, None))
    (sealed,) = guest.records
    machine = party.hosts[server]
    machine.online = False
    party.run(3)
    guest.send(messages.HostLost(0))
    guest.send(messages.MemberList(9, [guest.key]))
    guest.send(messages.Leaving())
    assert (guest.records, node.stats.sessions) == ([sealed], 1)

    node = party.start_node(party.kill_node(node))

    def forged(stranger):
        record = replace(sealed.record, keys=[stranger.key])
        return messages.EnterServer(server.code, replace(sealed, record=record))

    for request in (forged, lambda stranger: messages.EnterSession(server.code, sealed)):
        assert Stranger(party, request).refusals[0].reason is tw.Reason.NOT_FOUND
    party.run(2, lambda: guest.rendezvous.tick(guest.core.time()))
    assert (guest.rendezvous.registered, node.stats.sessions) == (False, 0)
    machine.online = True
    party.until(lambda: node.stats.sessions, 5)
    party.check_talks(party.visit(server))


def test_a_servers_guest_learns_no_address_and_cannot_admit_or_list_itself(party):
    node = party.start_node()
    server = party.serve()
    guest = Stranger(party, lambda stranger: messages.EnterServer(server.code, None))
    guest.send(messages.PlayerList([datagrams.relay_id_of(guest.key)]))
    guest.send(messages.Advertise("", messages.PublicAdvert("Mine", b"\xc0", "", 0, 1), 0))
    other_schema = write(hello("another schema", None))
    connection = guest.core.endpoint.dial("rudp", guest.settings, guest.address_of(0), None, 0.0)
    party.until(lambda: connection.secured)
    connection.greet(other_schema, guest.core.time())
    messages.send(connection, messages.RouteInfo(bytes(16), False), guest.core.time())
    assert party.until(lambda: connection.close_reason).reason is tw.Reason.PROTOCOL_ERROR
    with tw.discover(rendezvous=party.invite, network=party.net.host()) as discovery:
        assert discovery.poll(2) == []
    party.net.advance(32)
    assert node.stats.connections == 1


def test_a_strangers_listing_is_escaped_and_bounded(party):
    party.start_node()
    host = Stranger(party, lambda stranger: messages.CreateServer())
    advert = messages.PublicAdvert("\x1b[2J\n", b"\xc0", "", 0, 1)
    with tw.discover(rendezvous=party.invite, network=party.net.host()) as discovery:
        host.send(messages.Advertise("", advert, 0))
        assert [each.name for each in discovery.poll(2)] == ["\\x1b[2J\\n"]
        host.send(messages.Advertise("", replace(advert, info=b"\xc1"), 0))
        party.until(lambda: not discovery.poll(), 2)
    force_setattr(advert, "info", bytes(512))
    host.send(messages.Advertise("", advert, 0))
    assert host.refusals[0].reason is tw.Reason.PROTOCOL_ERROR


@pytest.mark.parametrize(
    ("greeting", "reason"),
    [
        (messages.write_greeting(messages.MeshRequest(0, 1)), tw.Reason.REJECTED),
        (
            messages.write_greeting(messages.JoinRequest(CODE, write(hello("", None)))),
            tw.Reason.NOT_FOUND,
        ),
        (b"\x02from a later version", tw.Reason.VERSION_MISMATCH),
        (b"\x01\xc1", tw.Reason.PROTOCOL_ERROR),
    ],
    ids=["poses as the host", "wrong code", "other version", "nonsense"],
)
def test_a_key_that_is_not_on_the_roster_gets_no_connection(lan, greeting, reason):
    host, member = lan.gather(2)
    assert (
        Stranger(lan).dial_and_greet(host.peers[0].address, greeting).close_reason.reason is reason
    )
    assert lan.story(member) == [tw.Connected, tw.SessionStarted]


def test_a_session_with_a_rendezvous_answers_no_handshake_but_through_it(party):
    host = party.found()
    party.enter(host, host=party.net.host())
    party.run(1)
    assert host.peers[0].route == "direct"
    assert not Stranger(party).dial_and_greet(host.peers[0].address, b"").secured


def test_a_joiner_cannot_show_a_user_that_the_host_did_not_give_it(party):
    party.start_node()
    host = party.found(authenticate=lambda attempt: "guest")
    guest = guest_of(party, host)
    join = messages.JoinRequest(host.code, write(hello(layout(None).fingerprint, None)))
    connection = guest.dial_and_greet(guest.address_of(0), messages.write_greeting(join))
    assert connection.has_greeting()
    messages.send(
        connection, messages.MemberInfo(b"\xa5admin", bytes(16), False), guest.core.time()
    )
    assert party.until(lambda: connection.close_reason).reason is tw.Reason.PROTOCOL_ERROR
    assert party.kinds(host) == [tw.SessionStarted]


def sign_with_host_as(monkeypatch, **changes):
    def sign(roster, identity):
        entries = [replace(roster.host, **changes), *roster.entries[1:]]
        return rosters.sign(replace(roster, entries=entries), identity)

    monkeypatch.setattr("tickwire.p2p.member._hosting.sign", sign)


def test_a_host_cannot_take_another_id(party, monkeypatch):
    host, _, member = party.gather(3)
    sign_with_host_as(monkeypatch, id=1)
    host.kick(host.peers[0])
    assert party.expect(member, tw.SessionEnded).reason is tw.Reason.PROTOCOL_ERROR


def test_a_host_cannot_call_itself_absent(party, monkeypatch):
    host = party.found()
    sign_with_host_as(monkeypatch, absent=True)
    assert party.turned_away(host).reason is tw.Reason.PROTOCOL_ERROR


def scribbles(seed):
    """Datagrams that start as each of the protocol's own does."""
    chance = random.Random(seed)
    for kind in range(10):
        for size in (9, 16, 17, 26, 100, 512, 1200):
            yield (bytes([datagrams.KIND, kind, 1]) + chance.randbytes(size))[:size]
    for first in range(4, 16):
        for size in (9, 27, 256):
            yield bytes([first]) + chance.randbytes(size - 1)


def test_stray_datagrams_are_harmless_and_never_amplified(party):
    node = party.start_node()
    host = party.found(host=party.net.host())
    member = party.enter(host, host=party.net.host())
    host.advertise("n" * 128, bytes(381))
    party.run(1)
    port = runtime_of(party.net.host(), None).bind("", 0, False)
    query = lan_wire.write_query(lan_wire.Query(NONCE, b""))
    answered = 0
    for target in (node.node, member.peers[0].address, (party.hosts[host].ip, lan_wire.PORT)):
        for data in (*scribbles(1), query, query[:100]):
            port.send([data], [target])
            party.net.advance(0.1)
            replies = [reply for reply, _, _ in port.receive(100)]
            assert sum(map(len, replies)) <= 3 * len(data)
            answered += len(replies)
    assert answered > 0
    party.check_mesh_talks([host, member])


def test_the_relay_sees_nothing_that_members_say(party):
    node, seen = party.start_node(), []
    node.core.endpoint.intercept_datagrams(lambda data, address: bool(seen.append(data)))
    host = party.found(authenticate=lambda attempt: "secret user", relay_only=True)
    guest = party.enter(host, login="secret login")
    guest.send(b"secret message" * 50)
    party.receive(host, 1)
    assert any(len(data) > 700 for data in seen)
    assert not any(b"secret" in data for data in seen)
