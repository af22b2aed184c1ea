"""Settles, before any login is looked at, whether two ends' schemas can play together.

Equal fingerprints need nothing. If they differ and both ends have set `Schema.oldest`, the
greetings take a second round:

    Hello, with an offer   ->
                           <-  Welcome 0, with the responder's terms
    the initiator's terms  ->
                           <-  the real Welcome, or a goodbye

Each end then has renumbered its channels before the other can send. A role takes its greetings
through `take_greeting`, and sees none of the extra ones. `Connection.agreement` holds how far a
connection has got, and ends as a `Dialect`. Where the fingerprints are equal it stays None, or is
the other end's `Terms` if only `oldest` differs.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from tickwire._engine import greetings
from tickwire._engine.context import Context
from tickwire._engine.greetings import Hello, Offer, Welcome
from tickwire._engine.wiring import channel_spec
from tickwire._schema import outline
from tickwire._schema.compatibility import conflicts
from tickwire._schema.dialect import Dialect
from tickwire._schema.schema import Layout
from tickwire._schema.terms import Terms, pack, unpack
from tickwire_transports import (
    MISMATCHES,
    OPENING,
    SENTENCES,
    CloseReason,
    Connection,
    Reason,
    format_path,
    with_cause,
)

_MISMATCH_LINGER = 5.0
_MAX_CONFLICTS = 200  # to count; a stranger's terms could hold tens of thousands

_UNREADABLE = CloseReason.for_fault("The other end's schema could not be read.")


class Sides(NamedTuple):
    """The words for the two ends, in a refusal."""

    initiator: str
    responder: str
    who: str  # the responder, as the player knows it


CLIENT_AND_SERVER = Sides("on the client", "on the server", "the server")
JOINER_AND_HOST = Sides("on the joiner", "on the host", "the host")
TWO_MEMBERS = Sides("on the joiner", "on a member", "a player in this game")


class _AwaitingTerms(NamedTuple):
    handle: Callable[[bytes, float], None]


def offer_of(layout: Layout) -> Offer | None:
    return Offer(layout.version, layout.terms.oldest) if layout.name else None


def with_offer(hello: Hello, layout: Layout) -> Hello:
    return replace(hello, offer=offer_of(layout))


def packed_terms_of(layout: Layout, connection: Connection) -> bytes:
    """The other end's terms. Only for a layout that has an `oldest`."""
    agreement = connection.agreement
    if isinstance(agreement, Dialect):
        return agreement.packed
    return pack(agreement) if isinstance(agreement, Terms) else layout.packed_terms


def note_oldest(layout: Layout, connection: Connection, oldest: int | None) -> None:
    """An end with the same fingerprint may still have another `oldest`."""
    if connection.agreement is None and oldest != layout.terms.oldest:
        connection.agreement = replace(layout.terms, oldest=oldest)


def take_greeting(core: Context, connection: Connection, sides: Sides, now: float) -> bytes | None:
    """The other end's Hello or accepting Welcome. A mismatch ends the connection instead."""
    greeting, agreement = connection.take_greeting(), connection.agreement
    if isinstance(agreement, _AwaitingTerms):
        if greeting is not None and connection.state == OPENING:
            agreement.handle(greeting, now)
        return None
    if not connection.is_initiator:
        return greeting
    closed = connection.close_reason
    if isinstance(agreement, CloseReason):
        if (greeting is not None or closed is not None) and closed is not agreement:
            connection.reject(agreement, now)
        return None
    welcome = None if greeting is None else greetings.read(greeting, Welcome)
    if welcome is not None and welcome.id <= 0:
        _handle_mismatch(core, connection, welcome, sides, now)
        return None
    if closed is not None and closed.reason is Reason.SCHEMA_MISMATCH and closed.version is None:
        version = agreement.version if isinstance(agreement, Dialect) else core.codec.layout.version
        connection.reject(closed._replace(version=version), now)
    return greeting


def _handle_mismatch(
    core: Context, connection: Connection, welcome: Welcome, sides: Sides, now: float
) -> None:
    """The initiator's part. One that finds a conflict still answers, for the responder's log."""
    layout = core.codec.layout
    if not welcome.terms or layout.terms.oldest is None or connection.agreement is not None:
        name, version = outline.title(welcome.outline)
        found = outline.differences(layout.outline, welcome.outline, *sides[:2])
        connection.reject(_refusal(layout.terms, name, version, found, sides), now)
        return
    theirs = unpack(welcome.terms)
    if theirs is None:
        connection.reject(_UNREADABLE, now)
        return
    connection.agreement = refusal_between(layout.terms, theirs, sides)
    if connection.agreement is None:
        _agree(core, connection, theirs, welcome.terms, now)
    connection.expect_greeting()
    connection.greet(layout.packed_terms, now)


def _agree(core: Context, connection: Connection, theirs: Terms, packed: bytes, now: float) -> None:
    connection.agreement = dialect = Dialect(core.codec, theirs, packed)
    connection.use_channels([channel_spec(each) for each in dialect.inbound.layout.channels], now)


def refusal_between(initiator: Terms, responder: Terms, sides: Sides) -> CloseReason | None:
    """What to tell the initiator, if the two cannot play together."""
    found = list(islice(conflicts(initiator, responder, *sides[:2]), _MAX_CONFLICTS))
    if not found:
        return None
    versions = f"{initiator.version} {sides.initiator}, {responder.version} {sides.responder}"
    text = outline.summarise(f"The schemas differ: version {versions}.", found)
    return _refusal(initiator, responder.name, responder.version, text, sides)


def _refusal(own: Terms, name: str, version: int | None, found: str, sides: Sides) -> CloseReason:
    who = sides.who
    if version is None or name != own.name:
        sentence = SENTENCES[Reason.SCHEMA_MISMATCH]
    elif own.version < version:
        sentence = f"You must update the game, as {who} has a newer version."
    elif own.version > version:
        sentence = f"{who.capitalize()} has an older version of the game, and must update."
    else:
        sentence = f"You and {who} have different builds of the game, so one of you must update."
    return CloseReason(Reason.SCHEMA_MISMATCH, with_cause(sentence, found), 0, version)


class Screen:
    """The responder's part."""

    def __init__(self, core: Context, sides: Sides) -> None:
        self._core = core
        self._sides = sides

    def passes(
        self,
        connection: Connection,
        fingerprint: str,
        offer: Offer | None,
        again: Callable[[float], None],
        now: float,
    ) -> bool:
        """Whether the greeting may be acted on now. If it may be later, `again` is called then."""
        layout = self._core.codec.layout
        if fingerprint == layout.fingerprint or isinstance(connection.agreement, Dialect):
            note_oldest(layout, connection, None if offer is None else offer.oldest)
            return True
        if offer is not None and offer.oldest is not None and layout.terms.oldest is not None:
            connection.agreement = _AwaitingTerms(partial(self._handle_terms, connection, again))
            connection.expect_greeting()
            connection.greet(greetings.write(Welcome(0, terms=layout.packed_terms)), now)
        else:
            connection.greet(greetings.write(Welcome(0, layout.outline)), now)
            connection.close("", now + _MISMATCH_LINGER)
            theirs = "an unknown version" if offer is None else f"version {offer.version}"
            cause = f"Its schema, of {theirs}, is not this one, of version {layout.version}."
            self._warn(connection, f"{cause} Versions mix only if both set Schema.oldest.")
        return False

    def _handle_terms(
        self, connection: Connection, again: Callable[[float], None], packed: bytes, now: float
    ) -> None:
        theirs = unpack(packed)
        if theirs is None:
            connection.abort(_UNREADABLE, now)
        elif refusal := refusal_between(theirs, self._core.codec.layout.terms, self._sides):
            self._warn(connection, f"It was told: {refusal.text}")
            connection.abort(refusal, now)
        else:
            _agree(self._core, connection, theirs, packed, now)
            again(now)

    def refusal_among(self, connection: Connection, members: Iterable[Terms]) -> CloseReason | None:
        """Why a joiner that has passed cannot play with one of the other members, if it cannot."""
        layout = self._core.codec.layout
        joiner = unpack(packed_terms_of(layout, connection)) if layout.packed_terms else None
        for member in members:
            if joiner is not None and (refusal := refusal_between(joiner, member, TWO_MEMBERS)):
                self._warn(connection, f"It was told: {refusal.text}")
                return refusal
        return None

    def _warn(self, connection: Connection, cause: str) -> None:
        who = f"A player through {format_path(connection.address)}"
        text = f"{who} was refused, as its version of the game differs."
        self._core.endpoint.journal.note(MISMATCHES, self._core.time(), text, cause)
