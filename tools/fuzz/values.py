"""Targets for what is parsed with no connection: values, outlines, invites and key files."""

import contextlib
import dataclasses
import functools
import tempfile
import zlib
from fractions import Fraction
from pathlib import Path

import msgspec
import numpy as np
import pygame
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from tools.fuzz.stage import IDENTITY, SCHEMA, Chat, Move, Stock
from tools.fuzz.target import Target, check_text

import tickwire as tw
from tickwire._identity.invites import format_invite, parse_bind, parse_target
from tickwire._schema.codec import ANY_DELIVERY, Codec, Invalid
from tickwire._schema.compatibility import conflicts
from tickwire._schema.dialect import Dialect
from tickwire._schema.outline import differences
from tickwire._schema.schema import layout
from tickwire._schema.terms import unpack
from tickwire._schema.values import decode_plain, encode_plain
from tickwire.fleet._key_formats import read_keys, write_jwk, write_pem

_CODEC = Codec(layout(SCHEMA), "server", 1 << 16)
_PIN = "a" * 52


def _plain(data: bytes) -> None:
    try:
        value = decode_plain(data)
    except ValueError:
        return
    again = encode_plain(value)  # a game may pass on whatever it is given
    assert encode_plain(decode_plain(again)) == again


def _plain_seeds() -> list[bytes]:
    nested = {"a": [1, -200, 2**40, 0.5, None, True], (1, (2, "x")): {3: b"y" * 300}, "z" * 40: []}
    large = [list(range(20)), dict.fromkeys(range(130))]
    return [encode_plain(nested), *map(encode_plain, large), b"\x91" * 100 + b"\0", b"\xd6\xff"]


def _typed(data: bytes) -> None:
    with contextlib.suppress(Invalid):
        value = _CODEC.decode(data[0] % 24 if data else 0, 0, data[1:], "client")
        assert isinstance(value, bytes | Chat | Move | Stock)


def _typed_seeds() -> list[bytes]:
    values = [Chat("hi", Chat("")), Move(1, 2.0), Stock({1: [("a", b"b")]}, frozenset([1, 2]))]
    encoded = [_CODEC.encode(value, 0, None, None) for value in values]
    return [bytes([message.tag]) + message.data for message in encoded]


class _Scene(msgspec.Struct, array_like=True):
    heights: np.ndarray
    position: pygame.Vector2
    boxes: dict[Fraction, pygame.Rect]
    tint: pygame.Color | None
    cells: set[tuple[int, int]]


_RATIO = tw.Converter(Fraction, tuple[int, int], Fraction.as_integer_ratio, lambda x: Fraction(*x))
_SCENES = Codec(
    layout(tw.Schema("s", messages=[_Scene], converters=[_RATIO])), "server", 1 << 16, True
)
_SCENE_TAG = 8


def _converted(data: bytes) -> None:
    with contextlib.suppress(Invalid):
        scene = _SCENES.decode(_SCENE_TAG, 0, data, "client")
        assert isinstance(scene, _Scene)
        assert scene.heights.nbytes < len(data)
        assert scene.heights.dtype.kind in "biufc"
        with contextlib.suppress(tw.SendError):  # a fraction's sign moves, which may overflow
            _SCENES.encode(scene, 0, None, None)


def _converted_seeds() -> list[bytes]:
    boxes = {Fraction(1, 3): pygame.Rect(1, 2, 3, 4)}
    scenes = [
        _Scene(np.eye(2, dtype="f4"), pygame.Vector2(1, 2), boxes, pygame.Color("red"), set()),
        _Scene(np.zeros((0, 3), bool), pygame.Vector2(), {}, None, {(x, 1) for x in range(130)}),
    ]
    return [_SCENES.encode(scene, 0, None, None).data for scene in scenes]


def _outline(data: bytes) -> None:
    text = differences(layout(SCHEMA).outline, data)
    check_text(text)
    assert len(text) < 500


def _outline_seeds() -> list[bytes]:
    others = [None, SCHEMA, tw.Schema("fuzz", 2, messages=[Chat, Move])]
    abridged = msgspec.msgpack.encode([1, "fuzz", 1, None, {"type Chat": b"digest"}])
    return [abridged, *(layout(schema).outline for schema in others)]


_MIXING = Codec(layout(dataclasses.replace(SCHEMA, oldest=0)), "server", 1 << 16)


def _terms(data: bytes) -> None:
    """The data is tried as it is, and packed, as mutation seldom keeps a zlib stream whole."""
    for packed in (data, b"\1" + zlib.compress(data)):
        theirs = unpack(packed)
        if theirs is None:
            continue
        found = list(conflicts(_MIXING.layout.terms, theirs, "here", "there"))
        check_text("".join(found))
        if not found:
            dialect = Dialect(_MIXING, theirs, packed)
            message = dialect.translate(_MIXING.encode(Chat("hi"), ANY_DELIVERY, None, None))
            if message is not None:
                arrived = dialect.inbound.decode(
                    message.tag, message.channel, message.data, "client"
                )
                assert arrived == Chat("hi")
                assert dialect.max_size(message) > 0


def _terms_seeds() -> list[bytes]:
    others = [_MIXING.layout, layout(tw.Schema("fuzz", 2, messages=[Chat, Move], oldest=1))]
    return [others[0].packed_terms, *(msgspec.msgpack.encode(other.terms) for other in others)]


def _invite(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
    with contextlib.suppress(tw.ConfigError):
        parse_bind(text)
    with contextlib.suppress(tw.ConfigError):
        parse_target("localhost:1", text)
    try:
        target = parse_target(text, None if "#" in text else tw.Trust.ANY)
    except tw.ConfigError as error:
        check_text(str(error))
        return
    web = target.web and target.web.text
    again = parse_target(format_invite(target.host, target.port, _PIN, web), None)
    without_zone = target.host.partition("%")[0]  # which means nothing on another machine
    assert (again.host, again.port) == (without_zone, target.port)
    assert (again.web and again.web.text) == web


def _invite_seeds() -> list[bytes]:
    hosts = ["b\u00fccher.example:7777", "[fe80::1%eth0]:1", "127.0.0.1:65535", ":0"]
    invites = [f"<tickwire://{host}/#{_PIN}>." for host in hosts]
    invites += [f"tickwire://a:1?web{url}#{_PIN}" for url in ("", "=wss://[::1]:2/a?b")]
    return [text.encode() for text in (*hosts, *invites, _PIN)]


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tickwire-fuzz-")


def _key_file(data: bytes) -> None:
    path = Path(_folder().name, "fuzzed")
    path.write_bytes(data)
    try:
        tw.Identity.load(path)
    except tw.ConfigError as error:
        check_text(str(error))


def _key_file_seeds() -> list[bytes]:
    path = Path(_folder().name, "genuine")
    IDENTITY.save(path)
    return [path.read_text().encode(encoding) for encoding in ("utf-8", "utf-16", "utf-16-be")]


def _token_keys(data: bytes) -> None:
    try:
        list(read_keys(data))
    except tw.ConfigError as error:
        check_text(str(error))


def _token_key_seeds() -> list[bytes]:
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    texts = [write(half) for write in (write_jwk, write_pem) for half in (key, key.public_key())]
    return [text.encode() for text in (*texts, f'{{"keys": [{texts[1]}, {{"kty": "RSA"}}]}}')]


TARGETS = {
    "plain-values": Target(_plain, _plain_seeds),
    "typed-values": Target(_typed, _typed_seeds),
    "converted-values": Target(_converted, _converted_seeds),
    "outlines": Target(_outline, _outline_seeds),
    "schema-terms": Target(_terms, _terms_seeds),
    "invites": Target(_invite, _invite_seeds),
    "key-files": Target(_key_file, _key_file_seeds),
    "token-keys": Target(_token_keys, _token_key_seeds),
}
