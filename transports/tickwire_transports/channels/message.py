"""A message as the transports see it, and its header on the wire."""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.settings import RELIABLE, UNLIMITED, ChannelSpec
from tickwire_transports.wire import Reader, varint

NO_KEY: Final = -1
OVERHEAD: Final = 64  # what a message costs against a buffer, beyond its bytes
MIN_FRAGMENT_SIZE: Final = 128  # the shortest fragment, other than a message's last

MAX_SPAN: Final = 1 << 16  # how far a reliable lane's numbers may run ahead of its oldest unsettled

# A lane is a channel's number, or one of these.
BULK: Final = 128  # added to an unordered channel's number, for its larger messages
FEEDBACK_LANE: Final = 254
CONTROL_LANE: Final = 255
LANE_COUNT: Final = 256

CONTROL_SPEC: Final = ChannelSpec(RELIABLE, priority=UNLIMITED)

_KEYED: Final = 1
_RECEIPTED: Final = 2
_TAG_SHIFT: Final = 2


@final
@mypyc_attr(acyclic=True)
class Message:
    """`tag` and, outside sequenced channels, `key` are the SDK's. A `receipt` of 0 is none."""

    def __init__(self, channel: int, data: bytes, tag: int, key: int, receipt: int) -> None:
        self.channel = channel
        self.lane = channel  # of a received message, the lane that it came on
        self.data = data
        self.tag = tag
        self.key = key
        self.receipt = receipt
        self.ref_count = 0  # connections that share it, when it is large
        self.waiting_since = -1.0


PLACEHOLDER: Final = Message(0, b"", 0, NO_KEY, 0)


def channel_of(lane: int) -> int:
    """The channel whose messages the lane carries."""
    return lane & (BULK - 1)


def write_header(message: Message) -> bytes:
    keyed = message.key != NO_KEY
    flags = (_KEYED if keyed else 0) | (_RECEIPTED if message.receipt else 0)
    header = varint(len(message.data)) + varint(message.tag << _TAG_SHIFT | flags)
    if keyed:
        header += varint(message.key)
    return header + varint(message.receipt) if message.receipt else header


def read_header(reader: Reader, lane: int) -> Message:
    """Read what follows a header's size. The message's `data` is left for the caller."""
    flags = reader.varint()
    key = reader.varint() if flags & _KEYED else NO_KEY
    receipt = reader.varint() if flags & _RECEIPTED else 0
    message = Message(channel_of(lane), b"", flags >> _TAG_SHIFT, key, receipt)
    message.lane = lane
    return message
