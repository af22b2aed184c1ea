"""How a connection ended, and the goodbye frame that tells the other end."""

from typing import Final, NamedTuple

from tickwire_transports.address import Address
from tickwire_transports.frames import GOODBYE
from tickwire_transports.reasons import SENTENCES, Reason, printable, with_cause
from tickwire_transports.wire import BYTE, Reader, varint

MAX_DETAIL: Final = 512

_FREE_ANSWERS: Final = 8
_AMPLIFICATION_LIMIT: Final = 3  # RFC 9000 section 8

# The reasons that a GOODBYE may give. The rest describe only this end's own view, so from the other
# end they are read as CLOSED_BY_PEER.
_ACCEPTED_REASONS: Final = {
    reason.value: reason
    for reason in Reason
    if reason not in (Reason.CLOSED, Reason.UNREACHABLE, Reason.UNTRUSTED, Reason.RESET)
}


class CloseReason(NamedTuple):
    reason: Reason
    text: str = ""
    code: int = 0
    version: int | None = None  # of the other end's schema, in a mismatch; never sent

    @classmethod
    def for_fault(cls, cause: str) -> "CloseReason":
        """A `PROTOCOL_ERROR`. `cause` is a sentence for the developer."""
        return cls(Reason.PROTOCOL_ERROR, with_cause(SENTENCES[Reason.PROTOCOL_ERROR], cause))

    @property
    def detail(self) -> str:
        return self.text or SENTENCES[self.reason]


class ClosePacket:
    """A closed connection's last packet, kept to answer a peer that missed the goodbye.

    The connection's validated address gets a few answers for nothing. Any more, and any to another
    address, must be earned by the bytes that come from there, so a forged source gains little.
    """

    def __init__(self, packet: bytes, address: Address) -> None:
        self.packet = packet
        self._address = address
        self._credit = _FREE_ANSWERS * len(packet)

    def may_answer(self, received: int, address: Address) -> bool:
        if address != self._address:
            self._address, self._credit = address, 0
        self._credit += _AMPLIFICATION_LIMIT * received
        if self._credit < len(self.packet):
            return False
        self._credit -= len(self.packet)
        return True


def write_goodbye(close_reason: CloseReason, room: int) -> bytes:
    """The frame, with as much of the text as `room` bytes allow."""
    text = close_reason.text.encode(errors="replace")[: max(0, min(MAX_DETAIL, room - 12))]
    text = text.decode(errors="ignore").encode()
    code = close_reason.code.to_bytes(8, "big", signed=True)
    return BYTE[GOODBYE] + BYTE[close_reason.reason.value] + code + varint(len(text)) + text


def read_goodbye(reader: Reader) -> CloseReason:
    reason = _ACCEPTED_REASONS.get(reader.byte(), Reason.CLOSED_BY_PEER)
    code = int.from_bytes(reader.take(8), "big", signed=True)
    text = reader.take(reader.varint())[:MAX_DETAIL]
    return CloseReason(reason, printable(text.decode(errors="replace")), code)
