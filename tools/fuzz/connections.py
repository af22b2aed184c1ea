"""Targets that drive whole endpoints: routing, handshakes, greetings, frames and streams."""

import contextlib
import zlib
from functools import partial

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from tools.fuzz import rogue as wire
from tools.fuzz.rogue import Rogue, Stranger
from tools.fuzz.stage import CONFIG, SCHEMA, SERVER, Chat, Move, Stage
from tools.fuzz.target import Target, script, steps_of

import tickwire as tw
from tickwire._engine import greetings
from tickwire._engine.wiring import settings_for
from tickwire._schema.schema import layout
from tickwire_transports import frames, packet_kinds
from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.channels.message import BULK, CONTROL_LANE
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet import protection
from tickwire_transports.quic.streams import SECRET_SIZE, RecvStreams, nth_stream_id
from tickwire_transports.router import RUDP_ID_SIZE, Router
from tickwire_transports.rudp.init_packet import VERSION, prologue, write_init
from tickwire_transports.rudp.noise import KEY_SIZE, Handshake
from tickwire_transports.wire import BYTE, Malformed, Reader, varint

_CREDENTIALS = Credentials(Ed25519PrivateKey.from_private_bytes(bytes(32)))
_SETTINGS = settings_for(CONFIG, layout(SCHEMA), 1, CONFIG.retry)
_WAITS = (0.001, 0.02, 0.3, 6.0)

# The first byte of a step of `_routing`. Its top four bits pick the genuine datagram to alter.
_FROM_PEER = 1
_ALTER_GENUINE = 2
_RESIZE = 4

# The first byte of a step of `_frames`. Its lowest two bits are the packet's flags, or pick a
# stream, and the next two pick one of `_WAITS`.
_ACKNOWLEDGE = 16
_NO_WAIT = 32
_ON_STREAM = 64
_AS_FINAL = 0xBF


def _blend(genuine: bytes, mask: bytes) -> bytes:
    """Ids and keys are new on each run, so an input says how to differ from what is genuine."""
    return bytes(a ^ b for a, b in zip(genuine, mask, strict=False)) + genuine[len(mask) :]


def _routing(transport: str, data: bytes) -> None:
    """Raw and altered datagrams reach a server from two addresses, and must not hurt its peer."""
    with Stage() as stage:
        server = stage.listen(transport)
        rogue = stage.secured(transport)
        stage.log_in(rogue)
        stranger = Stranger(stage.network.host(), SERVER)
        for step in steps_of(data):
            how, body = step[0], step[1:]
            if how & _ALTER_GENUINE:
                body = _blend(rogue.sent[(how >> 4) % len(rogue.sent)], body)
                body = body[: len(step)] if how & _RESIZE else body
            elif how & _RESIZE:
                body = body.ljust(1200, b"\0")
            (rogue if how & _FROM_PEER else stranger).send(body)
            stage.turn()
        assert server.peers, "a datagram that was not authentic ended a connection"
        assert stranger.receive() == [] or stranger.bytes_received <= 3 * stranger.bytes_sent


def _routing_seeds() -> list[bytes]:
    init = write_init(b"caller", b"", b"\t" * KEY_SIZE)
    return [
        script(b"\0" + init, b"\0" + init, b"\1" + write_init(b"second", bytes(16), bytes(32))),
        script(*(b"\0" + BYTE[kind] + bytes(40) for kind in range(4, 16))),
        script(b"\4\xc0\0\0\0\1\x08destined\x08a source\0\x44\x90", b"\0\x40" + bytes(40)),
        script(b"\4\xc0\0\0\0\1\x08destined\0\x10a token, made up\x44\x80"),
        script(*(BYTE[index << 4 | how] + bytes(20) for index in range(5) for how in (2, 3, 6))),
    ]


def _finish(data: bytes) -> None:
    """The payload of an initiator's last handshake message."""

    class Initiator(Rogue):
        def finish(self, noise: Handshake) -> bytes:
            return noise.write_third(data)

    with Stage() as stage:
        stage.listen("rudp")
        stage.secured("rudp", Initiator).greet(wire.greeting(wire.hello(SCHEMA)))


def _answers(transport: str, data: bytes) -> None:
    """What anyone on the path can answer to a client's first packet."""
    with Stage() as stage:
        host = stage.network.host()
        impostor = Stranger(host, ("", 0), 7777)
        client = stage.connect(host.ip, transport)
        first, impostor.server, _ = impostor.port.receive(1)[0]
        initiator_id = first[1:7] if transport == "rudp" else first[15:23]
        for step in steps_of(data):
            impostor.send(step.replace(b"<id>", initiator_id))
            stage.turn()
        assert not client.connected


def _false_server(data: bytes) -> None:
    """A server with real keys: its handshake payload, altered, and then its frames."""
    with Stage() as stage:
        host = stage.network.host()
        server = Stranger(host, ("", 0), 7777)
        stage.connect(host.ip, "rudp")
        first, server.server, _ = server.port.receive(1)[0]
        reader = Reader(first, 1)
        initiator_id, versions = reader.take(RUDP_ID_SIZE), reader.take(reader.byte())
        reader.take(reader.byte())
        noise = Handshake(prologue(versions, initiator_id), _CREDENTIALS.static)
        noise.read_first(reader.take(KEY_SIZE))
        mask, *steps = steps_of(data) or [b""]
        second = noise.write_second(_blend(b"server" + _CREDENTIALS.proof, mask))
        server.send(BYTE[packet_kinds.RESPONSE] + initiator_id + BYTE[VERSION] + second)
        stage.turn()
        for answer in server.receive():
            if answer[0] == packet_kinds.FINISH:
                noise.read_third(answer[1 + RUDP_ID_SIZE :])
                sealer = protection.Sealer(noise.split()[1], initiator_id)
                for step in steps:
                    body = wire.messages(CONTROL_LANE, 0, [step[1:]]) if step[0] == 0xFF else step
                    server.send(sealer.seal(packet_kinds.DATA, body))
                    stage.turn()
                break


def _false_server_seeds() -> list[bytes]:
    parameters = b"\xff" + b"".join(map(varint, (1 << 16, 8 << 10, 1 << 20, 17, 0))) + bytes(16)
    other = layout(tw.Schema("fuzz", messages=[Move])).outline
    return [
        script(b"\0", parameters + greetings.write(greetings.Welcome(0, other))),
        *(
            script(b"\0", one, parameters + greetings.write(greetings.Welcome(1)), one)
            for one in _FRAMES
        ),
    ]


def _greeting(data: bytes) -> None:
    with Stage() as stage:
        stage.listen("rudp")
        stage.secured("rudp").greet(data)


def _greeting_seeds() -> list[bytes]:
    logins = [None, b"token", {"name": "a", "deck": [1, 2.5, (None, True)]}]
    hellos = [wire.hello(), *(wire.hello(SCHEMA, login) for login in logins)]
    return [wire.greeting(hello) for hello in hellos]


def _frames(transport: str, logged_in: bool, data: bytes) -> None:
    """Each step is one packet. Its first byte picks the flags, a wait, and whether to ack."""
    with Stage() as stage:
        server = stage.listen(transport)
        rogue = stage.secured(transport)
        if logged_in:
            stage.log_in(rogue)
            _keep_busy(server.peers[0])
        for step in steps_of(data):
            how, body = step[0], step[1:]
            if how & _ON_STREAM and rogue.quic is not None:
                stream = nth_stream_id(how & 3, is_initiator=True)
                if rogue.quic.can_send_stream_data(stream):
                    rogue.write(stream, body)
            else:
                rogue.say(
                    body, packet_kinds.FINAL if how == _AS_FINAL else packet_kinds.DATA | how & 3
                )
            if not how & _NO_WAIT:
                stage.turn(_WAITS[how >> 2 & 3])
            if how & _ACKNOWLEDGE:
                rogue.pump()
            for peer in server.peers:
                peer.progress("reliable")
                peer.remote_time()


def _keep_busy(peer: tw.Peer) -> None:
    """Give acks, credit, receipts and replies something to be about."""
    peer.send_reliable(bytes(9000), receipt=1)
    peer.send_reliable_unordered(b"small", receipt=2)
    peer.send_unreliable(bytes(1500), receipt=3)
    peer.request(Move(1, 0.0), 1.0)


def _keyed(lane: int, number: int, tag: int, key: int, body: bytes) -> bytes:
    return wire.frame(frames.MESSAGES, lane, number, 1, len(body), tag << 2 | 1, key) + body


_encode = msgspec.msgpack.encode
_CHUNK = bytes(128)
_FRAMES = [
    *(wire.messages(lane, 0, [b"a", b"", b"bc"], receipt=1) for lane in range(5)),
    *(wire.messages(lane, 2, [b"late"]) + wire.messages(lane, 0, [b"", b""]) for lane in range(5)),
    *(
        b"".join(wire.fragment(lane, 0, 3 * 128, index, _CHUNK) for index in (2, 0, 0, 1))
        for lane in (0, 1 + BULK, 2, 3, 4)
    ),
    _keyed(2, 1, 0, 7, b"new") + _keyed(2, 0, 0, 7, b"old") + _keyed(4, 3, 0, 7, b""),
    wire.messages(0, 0, [_encode(Chat("hi", Chat("")))] * 5, tag=8),
    wire.messages(5, 0, [b"\1" + zlib.compress(bytes(500), 9, -15), b"\0plain"]),
    b"".join(_keyed(0, role - 1, 12 | role, 0, _encode(Move(1, 2.0))) for role in (1, 2, 3)),
    wire.frame(frames.WANT, 0, 60_000) + wire.fragment(0, 0, 2000, 1, _CHUNK),
    wire.frame(frames.CREDIT, 0, 50_000) + wire.frame(frames.RECEIPTS, 3, 3, 4, 7),
    wire.frame(frames.CONFIRM, 0, 1),
    BYTE[frames.PING] + BYTE[frames.CLOCK] + varint(10**9),
    BYTE[frames.PATH_CHALLENGE] + bytes(8) + BYTE[frames.PATH_RESPONSE] + bytes(8),
    wire.goodbye(),
]


def _frame_seeds() -> list[bytes]:
    acks = b"\2" + b"".join(map(varint, (100, protection.FIRST_NUMBER + 2, 0, 2, 0)))
    login = wire.greeting(wire.hello(SCHEMA))
    whole = wire.messages(CONTROL_LANE, 0, [login])
    return [
        *(script(b"\x10" + one, b"\x18" + one) for one in _FRAMES),
        script(b"\x04\x07", b"\x05" + acks, b"\x09" + acks + b"\x07", b"\x0c\x07"),
        script(b"\x10" + whole, b"\x10" + _FRAMES[0]),
        script(b"\x50" + wire.streamed(whole), b"\x51\0" + wire.streamed(_FRAMES[0])),
        script(b"\0" + wire.fragment(CONTROL_LANE, 0, 200, 0, login.ljust(128))),
        script(
            *(b"\0" + wire.piece(9, index, 3, BYTE[packet_kinds.DATA] * 20) for index in (2, 0, 1))
        ),
        script(b"\xbf\0" + wire.goodbye()),
    ]


def _streams(data: bytes) -> None:
    """Each step is some bytes of the stream that its first byte picks. No aioquic slows it."""
    connection = BaseConnection(Router(1 << 20, lambda: None), _SETTINGS, "quic", SERVER, False)
    connection.open()
    recv_streams = RecvStreams(connection)
    with contextlib.suppress(Malformed):
        for step in steps_of(data):
            if step[1:]:
                recv_streams.handle_data(step[0], step[1:], 0.0)
                connection.after_receive(0.0)
                recv_streams.confirm()


def _stream_seeds() -> list[bytes]:
    hello = wire.streamed(wire.messages(CONTROL_LANE, 0, [wire.greeting(b"")]))
    opening = b"\2" + BYTE[CONTROL_LANE] + bytes(SECRET_SIZE) + hello
    run = wire.streamed(_FRAMES[0]) + wire.streamed(wire.fragment(0, 3, 200, 0, _CHUNK))
    return [
        script(opening[:20], b"\2" + opening[20:], b"\6\0" + run[:-50], b"\6" + run[-50:]),
        script(b"\6\5" + wire.streamed(wire.messages(5, 0, [b"\0"])), b"\x0a\0\x40"),
    ]


_ANSWERS = [b"\5<id>\1" + bytes(198), b"\7<id>" + bytes(16), b"\x08<id>\1\2", b"\t" + bytes(16)]
_QUIC_ANSWERS = [
    b"\x80\0\0\0\0\x08<id>\x08a source\x6b\x33\x43\xcf",
    b"\xf0\0\0\0\1\x08<id>\x08a source" + bytes(40),
    b"\xc0\0\0\0\1\x08<id>\x08a source\0\x20" + bytes(32),
]

TARGETS = {
    "routing": Target(partial(_routing, "rudp"), _routing_seeds, 2),
    "routing-quic": Target(partial(_routing, "quic"), _routing_seeds, 2),
    "handshake-finish": Target(_finish, lambda: [b"\0", b"\x60" + _CREDENTIALS.proof]),
    "handshake-answers": Target(partial(_answers, "rudp"), lambda: _ANSWERS),
    "handshake-answers-quic": Target(partial(_answers, "quic"), lambda: _QUIC_ANSWERS),
    "false-server": Target(_false_server, _false_server_seeds, 3),
    "greeting": Target(_greeting, _greeting_seeds, 2),
    "frames-before-login": Target(partial(_frames, "rudp", False), _frame_seeds, 2),
    "frames": Target(partial(_frames, "rudp", True), _frame_seeds, 6),
    "frames-before-login-quic": Target(partial(_frames, "quic", False), _frame_seeds),
    "frames-quic": Target(partial(_frames, "quic", True), _frame_seeds, 3),
    "streams": Target(_streams, _stream_seeds),
}
