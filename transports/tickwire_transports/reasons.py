"""Why a connection ended or never began, and how to say so to a player."""

import enum
import unicodedata


class Reason(enum.Enum):
    """Why a connection ended, or never began. Later versions may add members."""

    CLOSED = 0
    """This end closed it."""
    CLOSED_BY_PEER = 1
    """The other end closed it."""
    KICKED = 2
    """The server or host removed the player."""
    TIMEOUT = 3
    """Nothing was heard for `Config.silence_timeout`, or a login was not answered in time."""
    MAX_RETRIES = 4
    """Reliable data went unacknowledged for as long as the `RetryPolicy` allows."""
    TOO_SLOW = 5
    """One end could not keep up, and would have exhausted the other's buffers."""
    RESET = 6
    """The server restarted and no longer knows the connection."""
    PROTOCOL_ERROR = 7
    """One end sent something invalid."""
    UNREACHABLE = 8
    """Nothing answered at the address."""
    UNTRUSTED = 9
    """The server's identity is not the pinned one."""
    REJECTED = 10
    """The login was refused, or the server is not accepting players."""
    FULL = 11
    """There is no room for another player."""
    SCHEMA_MISMATCH = 12
    """The two ends were built with different schemas."""
    VERSION_MISMATCH = 13
    """The two ends have no version of the wire protocol in common."""
    NOT_FOUND = 14
    """No session has the code."""
    REPLACED = 15
    """The player came back on another connection, which has taken the seat."""


SENTENCES = {
    Reason.CLOSED: "The connection was closed.",
    Reason.CLOSED_BY_PEER: "The other side closed the connection.",
    Reason.KICKED: "The player was removed from the game.",
    Reason.TIMEOUT: "The connection was lost: the other side stopped answering.",
    Reason.MAX_RETRIES: "The connection was lost: messages are no longer getting through.",
    Reason.TOO_SLOW: "The connection could not keep up with the game.",
    Reason.RESET: "The server restarted. Connect again.",
    Reason.PROTOCOL_ERROR: "One side sent something that the other could not understand.",
    Reason.UNREACHABLE: "The server did not answer. Check the address, and that it is running.",
    Reason.UNTRUSTED: "This is not the server that the invite was made for. Ask for a new invite.",
    Reason.REJECTED: "The server did not let the player in.",
    Reason.FULL: "The game is full. Try again later.",
    Reason.SCHEMA_MISMATCH: "The two sides run different versions of the game.",
    Reason.VERSION_MISMATCH: "The two sides run incompatible versions. Update the game.",
    Reason.NOT_FOUND: "No game has this code. Check it, or ask for a new one.",
    Reason.REPLACED: "The player has joined again from somewhere else.",
}

_JOINERS = "\u200c\u200d"  # Persian text and emoji need them, and they move no cursor


def printable(text: str) -> str:
    """Escape whatever in the other end's text could steer a terminal or forge a line of a log."""
    if text.isprintable():
        return text
    return "".join(char if _harmless(char) else ascii(char)[1:-1] for char in text)


def _harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
