"""A message as the transports see it, and its header on the wire."""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.settings import RELIABLE, UNLIMITED, ChannelSpec
from tickwire_transports.wire import Reader, varint

NO_KEY: Final = -1
OVERHEAD: Final = 64  # added to a message's size to give its cost
MIN_FRAGMENT_SIZE: Final = 128  # only a message's last fragment may be shorter

MAX_SPAN: Final = 1 << 16  # how far a reliable lane may run past its oldest unacked message

# Lane numbers. Those below BULK are the channels' own.
BULK: Final = 128  # an unordered channel's larger messages use the lane of its number + BULK
FEEDBACK_LANE: Final = 254  # queues CREDIT, WANT, RECEIPTS and CONFIRM; never on the wire
CONTROL_LANE: Final = 255  # the greeting, and then the SDK's control messages
LANE_COUNT: Final = 256

CONTROL_SPEC: Final = ChannelSpec(RELIABLE, priority=UNLIMITED)

# A header's flags field: these two bits, and the tag above them.
_KEYED: Final = 1
_RECEIPTED: Final = 2
TAG_SHIFT: Final = 2


@final
@mypyc_attr(acyclic=True, free_list_len=1)
class Message:
    """One message.

    `tag` means something only to the SDK. So does `key`, except on a sequenced channel, where a
    newer message supersedes an older one with the same key. A `receipt` of 0 asks for none.
    """

    def __init__(self, channel: int, data: bytes, tag: int, key: int, receipt: int) -> None:
        self.channel = channel
        self.lane = channel  # of a received message, the lane that it came on
        self.data: Final = data
        self.tag = tag
        self.key = key
        self.receipt = receipt


PLACEHOLDER: Final = Message(0, b"", 0, NO_KEY, 0)  # fills a slot whose message has gone


def channel_of(lane: int) -> int:
    """The channel whose messages the lane carries."""
    return lane & (BULK - 1)


def write_header(message: Message) -> bytes:
    keyed = message.key != NO_KEY
    flags = (_KEYED if keyed else 0) | (_RECEIPTED if message.receipt else 0)
    header = varint(len(message.data)) + varint(message.tag << TAG_SHIFT | flags)
    if keyed:
        header += varint(message.key)
    return header + varint(message.receipt) if message.receipt else header


def read_message(reader: Reader, lane: int, size: int) -> Message:
    """Read the rest of a header, after its size, and then `size` bytes as the message's data."""
    flags = reader.varint()
    key = reader.varint() if flags & _KEYED else NO_KEY
    receipt = reader.varint() if flags & _RECEIPTED else 0
    message = Message(channel_of(lane), reader.take(size), flags >> TAG_SHIFT, key, receipt)
    message.lane = lane
    return message


def skip_messages(reader: Reader, count: int) -> int:
    """Pass over `count` whole messages. Returns their cost."""
    cost = 0
    for _ in range(count):
        size = reader.varint()
        flags = reader.varint()
        if flags & _KEYED:
            reader.varint()
        if flags & _RECEIPTED:
            reader.varint()
        reader.skip(size)
        cost += size + OVERHEAD
    return cost
