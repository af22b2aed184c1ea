"""Targets for P2P: codes, discovery, the relay's datagrams, control messages and whole games."""

import contextlib
from functools import partial

from tools.fuzz.target import Target, check_text, script, steps_of

import tickwire as tw
from tickwire._engine.core import Core
from tickwire._schema.schema import layout
from tickwire.p2p.lan._browser import listing_of
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _lan as lan
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._codes import read_code
from tickwire.p2p.wire._roster import Departure, Entry, Roster, read_roster
from tickwire.testing import Network
from tickwire_transports.wire import Malformed

_CODE = "K7QM-4XPD"
_KEYS = ["a" * 52, "b" * 52]
_ADDRESS = ("10.0.0.9", 7777)
_SPEAKERS = 8  # both ends of four connections
_NONCE = bytes(lan.NONCE_SIZE)
_SEALED = messages.SealedRecord(messages.SessionRecord(_CODE, 4, 1, 9, _KEYS), bytes(32))
_ROSTER = messages.write(
    Roster(
        _CODE,
        9,
        4,
        3,
        False,
        True,
        [Entry(index, key, bytes(32), _ADDRESS) for index, key in enumerate(_KEYS)],
        [Departure(2, tw.Reason.KICKED, "gone")],
    )
)
_SIGNED = messages.SignedRoster(_ROSTER, bytes(32), bytes(64))
_GREETINGS: list[messages.Request | messages.MemberGreeting] = [
    messages.CreateSession(4),
    messages.EnterSession(_CODE, _SEALED),
    messages.JoinRequest(_CODE, b"\x93\xa0\xc4\0\xc2"),
    messages.MeshRequest(1, 2),
    messages.CreateServer(),
    messages.EnterServer(_CODE, _SEALED),
    messages.Browse("game"),
]
_ADVERT = messages.PublicAdvert("a game", b"\x81\xa1a\1", "schema", 1, 8)
_MESSAGES = [
    messages.MemberList(9, _KEYS),
    messages.HostLost(0),
    messages.Leaving(),
    messages.Registered(bytes(datagrams.RELAY_TOKEN_SIZE), _ADDRESS, [_ADDRESS], _SEALED),
    messages.Redirect(_ADDRESS),
    _SIGNED,
    messages.Admitted(b"\xc0", _SIGNED),
    messages.MemberInfo(b"\xc0", bytes(messages.SECRET_SIZE), False),
    messages.PlayerList([bytes(datagrams.RELAY_ID_SIZE)]),
    messages.Advertise("", _ADVERT, 5),
    messages.Listings([messages.Listed(_CODE, "server", _ADVERT)], [_ADDRESS]),
    messages.RouteInfo(bytes(messages.SECRET_SIZE), False),
    *(messages.Punch(step, _ADDRESS, [_ADDRESS, ("::1", 1)]) for step in range(3)),
]


def _code(data: bytes) -> None:
    try:
        code = read_code(data.decode(errors="surrogateescape"))
    except tw.ConfigError as error:
        check_text(str(error))
    else:
        assert read_code(code) == code


def _messages(data: bytes) -> None:
    for read in (
        messages.read_request,
        messages.read_member_greeting,
        messages.read_to_rendezvous,
        messages.read_from_rendezvous,
        messages.read_from_member,
        messages.read_about_route,
        read_roster,
    ):
        with contextlib.suppress(Malformed):
            read(data)


def _message_seeds() -> list[bytes]:
    return [*map(messages.write_greeting, _GREETINGS), *map(messages.write, _MESSAGES), _ROSTER]


def _datagram(data: bytes) -> None:
    datagrams.read_relayed(data)
    lan.read_query(data)
    if (probe := datagrams.read_probe(data)) is not None:
        datagrams.ProbeKey(b"one", b"other").verify(probe, data)
    answer = lan.read_answer(data, _NONCE)
    if (
        isinstance(answer, lan.Advert)
        and (listing := listing_of(answer, _ADDRESS, layout(None))) is not None
    ):
        check_text(f"{listing.name} {listing.invite} {listing.code}")


def _datagram_seeds() -> list[bytes]:
    invite = f"tickwire://example.invalid:1#{_KEYS[0]}"
    answers: list[lan.Found | lan.Advert] = [
        lan.Found(_KEYS[0], bytes(16)),
        lan.Advert(_KEYS[0], "a server", b"\x81\xa1a\1", "schema", 1, 8, None, None),
        lan.Advert(_KEYS[0], "a session", b"\xc0", "schema", 1, 8, _CODE, invite),
    ]
    return [
        *(lan.write_answer(answer, _NONCE) for answer in answers),
        lan.write_query(lan.Query(_NONCE, bytes(16))),
        datagrams.RELAY_PREFIX + bytes(40),
        datagrams.ProbeKey(b"one", b"other").write(datagrams.PING, 1),
    ]


def _game(kind: messages.Kind, data: bytes) -> None:
    """A host, a player, a browser and the rendezvous say anything, over real connections."""
    network = Network()
    invite = network.rendezvous()
    host: tw.Server | tw.Session
    member: tw.Client | tw.Session
    if kind == "server":
        host = tw.listen(":0", transports=["rudp"], rendezvous=invite, network=network.host())
        member = tw.connect(str(host.code), rendezvous=invite, network=network.host())
    else:
        host = tw.host_session(rendezvous=invite, network=network.host())
        member = tw.join_session(host.code, rendezvous=invite, network=network.host())
    discovery = tw.discover(rendezvous=invite, network=network.host())
    network.advance(0.01)
    drivers = network._topology.scheduler.drivers
    cores = [driver._core for driver in drivers if isinstance(driver._core, Core)]
    connections = [each for core in cores for each in core.endpoint.connections()]
    connections = [each for each in connections if each.transport != "local"]  # no network there
    assert len(connections) >= _SPEAKERS
    keys = dict.fromkeys(each.fingerprint for each in connections if each.fingerprint)
    real = [str(host.code), *keys]

    def turn(seconds: float) -> None:
        network.advance(seconds)
        for event in host.poll() + member.poll():
            if isinstance(event, tw.Disconnected | tw.SessionEnded):
                check_text(event.detail)
        with contextlib.suppress(tw.ConnectError):
            for listing in discovery.poll():
                check_text(f"{listing.name} {listing.code}")

    for step in steps_of(data):
        message = step[1:]
        for stand_in, value in zip([_CODE, *_KEYS], real, strict=False):
            message = message.replace(stand_in.encode(), value.encode())
        connections[step[0] % len(connections)].send_control(message)
        turn(0.3 if step[0] & 128 else 0.005)
    turn(1.0)
    for endpoint in (host, member):
        endpoint.close(linger=0)
    discovery.close()
    turn(0.1)


def _game_seeds() -> list[bytes]:
    return [
        script(bytes([speaker]) + messages.write(message))
        for message in _MESSAGES
        for speaker in range(_SPEAKERS)
    ]


TARGETS = {
    "codes": Target(_code, lambda: [b"k7qm 4xpd", "\uff2b7Q\u041c-4XPO".encode(), b"a://b"]),
    "p2p-notes": Target(_messages, _message_seeds),
    "p2p-datagrams": Target(_datagram, _datagram_seeds),
    "p2p-session": Target(partial(_game, "session"), _game_seeds, 5),
    "p2p-server": Target(partial(_game, "server"), _game_seeds, 3),
}
