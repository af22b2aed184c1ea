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
    """The server no longer knows the connection: it restarted, or gave the connection up."""
    PROTOCOL_ERROR = 7
    """One end sent something invalid."""
    UNREACHABLE = 8
    """Nothing answered at the address."""
    UNTRUSTED = 9
    """The server's key is not the one that the invite, or `trust`, names."""
    REJECTED = 10
    """The login was refused, or the server is not accepting players."""
    FULL = 11
    """There is no room for another player."""
    SCHEMA_MISMATCH = 12
    """The two ends were built with different schemas."""
    VERSION_MISMATCH = 13
    """The two ends have no version of the wire protocol in common."""
    NOT_FOUND = 14
    """No game has the join code."""
    REPLACED = 15
    """The player came back on another connection, which has taken the seat."""


# A `detail` is for a player who knows nothing of networking. Most can be shown at either end, and
# in a session about a third player, so each must be true wherever it appears.
SENTENCES = {
    Reason.CLOSED: "The connection was closed.",
    Reason.CLOSED_BY_PEER: "The other side closed the connection.",
    Reason.KICKED: "The player was removed from the game.",
    Reason.TIMEOUT: (
        "The connection was lost: the other side stopped answering. Check your network, and try "
        "again."
    ),
    Reason.MAX_RETRIES: (
        "The connection was lost: messages are no longer getting through. Check your network, and "
        "try again."
    ),
    Reason.TOO_SLOW: (
        "The connection could not keep up with the game. Stop any downloads or busy programs, and "
        "try again."
    ),
    Reason.RESET: "The server restarted, or gave up on this connection. Connect again.",
    Reason.PROTOCOL_ERROR: (
        "An error in the game ended the connection. Try again, and report it if it keeps happening."
    ),
    Reason.UNREACHABLE: (
        "The server did not answer. It may be offline, or a firewall may be blocking the game. "
        "Check the address and your connection, or try another network."
    ),
    Reason.UNTRUSTED: (
        "The server that answered is not the one that the game expected. If you were given an "
        "invite, ask for a new one."
    ),
    Reason.REJECTED: "You were not let into the game. Try again, or ask whoever runs it.",
    Reason.FULL: "The game is full. Try again later.",
    Reason.SCHEMA_MISMATCH: (
        "The two sides run different games, or different versions of the game, so one must update "
        "or switch."
    ),
    Reason.VERSION_MISMATCH: (
        "The two sides run versions that do not work together. Update the game, or wait for the "
        "other side to be updated."
    ),
    Reason.NOT_FOUND: "No game has this code. Check it, or ask for a new one.",
    Reason.REPLACED: "The player has joined again from somewhere else.",
}

_JOINERS = "\u200c\u200d"  # Persian text and emoji need them, and they move no cursor


def with_cause(sentence: str, cause: str) -> str:
    """A `detail` that tells the player what happened, and then the developer why."""
    return f"{sentence} Details: {cause}"


def printable(text: str) -> str:
    """Escape whatever in the other end's text could steer a terminal or forge a line of a log."""
    if text.isprintable():
        return text
    return "".join(char if _harmless(char) else ascii(char)[1:-1] for char in text)


def _harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
