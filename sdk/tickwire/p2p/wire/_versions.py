"""What an advert says of the versions that its game plays with."""

import zlib

import msgspec

from tickwire._schema.schema import Layout
from tickwire._schema.terms import Version


class Versions(msgspec.Struct, array_like=True, frozen=True):
    game: int  # the CRC-32 of the schema's name
    version: Version
    oldest: Version


def versions_of(layout: Layout) -> Versions | None:
    oldest = layout.terms.oldest
    game = zlib.crc32(layout.name.encode())
    return None if oldest is None else Versions(game, layout.version, oldest)


def should_suit(layout: Layout, fingerprint: str, theirs: Versions | None) -> bool:
    """Only the handshake can tell whether two versions' differences are compatible."""
    ours = versions_of(layout)
    if ours is None or theirs is None or ours.game != theirs.game:
        return fingerprint == layout.fingerprint
    return ours.version >= theirs.oldest and theirs.version >= ours.oldest
