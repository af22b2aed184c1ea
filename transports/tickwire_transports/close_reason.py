"""How a connection ended, and the goodbye frame that tells the other end."""

from typing import Final, NamedTuple

from tickwire_transports.frames import GOODBYE
from tickwire_transports.reasons import SENTENCES, Reason, printable
from tickwire_transports.wire import BYTE, Reader, varint

MAX_DETAIL: Final = 512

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

    @property
    def detail(self) -> str:
        return self.text or SENTENCES[self.reason]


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
