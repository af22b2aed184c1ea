"""The kinds of frame. docs/protocol.md gives the layout of each."""

from typing import Final

# Channels: these mean the same on every transport.
MESSAGES: Final = 1
FRAGMENT: Final = 2
CREDIT: Final = 3
WANT: Final = 4
RECEIPTS: Final = 5
CONFIRM: Final = 6

# The packet layer.
PING: Final = 7
CLOCK: Final = 8
PATH_CHALLENGE: Final = 9
PATH_RESPONSE: Final = 10
GOODBYE: Final = 11
PIECE: Final = 12
