"""Bytes on numbered channels, over RUDP, QUIC or memory. Internal: games import `tickwire`.

These names and those of `tickwire_transports.net` are all that the SDK may import. Start with
`TransportEndpoint` and `Connection`.
"""

from tickwire_transports.address import Address, RelayAddress, TunnelAddress, UdpAddress
from tickwire_transports.backends import SMALLEST_PACKET_BUDGET, preload
from tickwire_transports.channels.message import NO_KEY, OVERHEAD, Message
from tickwire_transports.close_reason import MAX_DETAIL, CloseReason
from tickwire_transports.connection import (
    CLOSING,
    INTERRUPTED,
    LINGERING,
    NO_EVENT,
    OPEN,
    OPENING,
    Connection,
)
from tickwire_transports.credentials import Credentials
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.formats import format_duration, format_path, format_rate, format_size
from tickwire_transports.journal import CONNECTIONS, MISMATCHES, MISTAKES
from tickwire_transports.keys import derive
from tickwire_transports.path_chooser import PathChooser
from tickwire_transports.pins import FINGERPRINT_LENGTH, fingerprint_of
from tickwire_transports.probe import PathProbe
from tickwire_transports.reasons import SENTENCES, Reason, printable, with_cause
from tickwire_transports.router import Timer
from tickwire_transports.settings import (
    FAIL,
    MAX_UNRELIABLE,
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    SHARED_SIZE,
    SMALL_SIZE,
    STAGE_SLACK,
    UNLIMITED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
    Backoff,
    ChannelSpec,
    Settings,
)
from tickwire_transports.wire import NEVER, Malformed

__all__ = [
    "CLOSING",
    "CONNECTIONS",
    "FAIL",
    "FINGERPRINT_LENGTH",
    "INTERRUPTED",
    "LINGERING",
    "MAX_DETAIL",
    "MAX_UNRELIABLE",
    "MISMATCHES",
    "MISTAKES",
    "NEVER",
    "NO_EVENT",
    "NO_KEY",
    "OPEN",
    "OPENING",
    "OVERHEAD",
    "RELIABLE",
    "RELIABLE_SEQUENCED",
    "RELIABLE_UNORDERED",
    "SENTENCES",
    "SHARED_SIZE",
    "SMALLEST_PACKET_BUDGET",
    "SMALL_SIZE",
    "STAGE_SLACK",
    "UNLIMITED",
    "UNRELIABLE",
    "UNRELIABLE_SEQUENCED",
    "Address",
    "Backoff",
    "ChannelSpec",
    "CloseReason",
    "Connection",
    "Credentials",
    "Malformed",
    "Message",
    "PathChooser",
    "PathProbe",
    "Reason",
    "RelayAddress",
    "Settings",
    "Timer",
    "TransportEndpoint",
    "TunnelAddress",
    "UdpAddress",
    "derive",
    "fingerprint_of",
    "format_duration",
    "format_path",
    "format_rate",
    "format_size",
    "preload",
    "printable",
    "with_cause",
]
