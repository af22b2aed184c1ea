"""Stages that transform a channel's encoded messages."""

import copy
import zlib
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from tickwire._checks import MAX_MESSAGE_SIZE

_STORED = b"\x00"
_DEFLATED = b"\x01"
_RAW_DEFLATE = -15  # no header or checksum: packets are authenticated already
_MIN_COMPRESS_SIZE = 32
_FAST_LEVEL_ABOVE = 64 << 10  # larger messages use level 1, so that a send does not stall a frame
_STAGE_ALLOWANCE = 1024  # what a stage ahead of Compress may have added to a message

LOST_STATE = "An interrupt, such as Ctrl-C, stopped a stage of channel {!r} that keeps state."

# A context variable, so that the limit also reaches a Compress that a game subclasses or wraps.
_inflate_limit = ContextVar("inflate_limit", default=MAX_MESSAGE_SIZE)


class Stage:
    """One step of a channel's pipeline. Subclass it and override either method, or both.

    Sending runs a channel's stages in order, and receiving runs them in reverse. Each connection
    works on its own deep copy, which `Peer.stages` returns, so a stage may keep state. Only on a
    `RELIABLE` channel does a stage see every message in order. On any other, decoding a message
    must not depend on earlier ones.

    Attributes:
        changes_wire: Whether the other end needs this stage too. If so, the class's name is part of
            `Schema.fingerprint`. Set it False on a stage that only watches or drops messages.
    """

    __slots__ = ()

    changes_wire: bool = True

    def outgoing(self, data: bytes) -> bytes | None:
        """Return what to send in place of `data`, or None to drop it, even if it is reliable."""
        return data

    def incoming(self, data: bytes) -> bytes | None:
        """Return what to deliver in place of `data`, or None to drop it.

        It runs inside `poll`. An exception disconnects the peer with `Reason.PROTOCOL_ERROR`.
        """
        return data


class Compress(Stage):
    """Compresses each message with zlib. It keeps no history, so it suits every delivery.

    A message that is small or does not shrink goes as it is, at a cost of one byte. A message's
    compressed size hints at its content, so keep secrets out of those that also hold players' text.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def outgoing(self, data: bytes) -> bytes:
        """Return `data` compressed. The result is at most one byte longer."""
        if len(data) >= _MIN_COMPRESS_SIZE:
            deflated = zlib.compress(data, 1 if len(data) > _FAST_LEVEL_ABOVE else 6, _RAW_DEFLATE)
            if len(deflated) < len(data):
                return _DEFLATED + deflated
        return _STORED + data

    def incoming(self, data: bytes) -> bytes:
        """Return the original of `data`. Inflating stops at the connection's message size limit.

        Raises:
            ValueError: The data is damaged, or inflates past the limit.
        """
        if data.startswith(_STORED):
            return data[1:]
        if not data.startswith(_DEFLATED):
            raise ValueError("the message was not made by Compress")
        limit = _inflate_limit.get()
        inflater = zlib.decompressobj(_RAW_DEFLATE)
        try:
            inflated = inflater.decompress(memoryview(data)[1:], limit + 1)
        except zlib.error as error:
            raise ValueError(f"the compressed message is damaged ({error})") from None
        if len(inflated) > limit:
            raise ValueError(f"the compressed message inflates past its limit of {limit:,} bytes")
        if not inflater.eof or inflater.unused_data:
            raise ValueError("the compressed message is cut short, or has bytes after its end")
        return inflated


class SharedWork:
    """What the pipelines of one message's recipients have in common, so that it is done once.

    Making it runs `Compress` wherever its input can be foreseen, which needs no lock.

    Attributes:
        foreseen: Whether every pipeline should give `result`, as only `Compress` changes the wire.
        result: The message after the stages that could be foreseen.
    """

    __slots__ = ("_latest", "foreseen", "result")

    def __init__(self, stages: Sequence[Stage], data: bytes) -> None:
        self._latest: dict[int, tuple[bytes, bytes]] = {}  # by stage: its input and output
        self.foreseen = True
        for index, stage in enumerate(stages):
            if type(stage) is Compress:
                data = self.compress(index, stage, data)
            elif stage.changes_wire:
                self.foreseen = False
                break
        self.result = data

    def compress(self, index: int, stage: Compress, data: bytes) -> bytes:
        latest = self._latest.get(index)
        if latest is None or latest[0] != data:
            latest = self._latest[index] = data, stage.outgoing(data)
        return latest[1]

    def share(self, data: bytes) -> bytes:
        """One object for equal results, as the send buffers count each object once."""
        if data != self.result:
            self.result = data
        return self.result


class Pipeline:
    """One connection's own copies of a channel's stages.

    Attributes:
        lost_state: An interrupt has stopped it part of the way through a message, and the two
            ends' stages may now disagree. Only a `RELIABLE` channel's can depend on that.
    """

    __slots__ = ("lost_state", "stages")

    def __init__(self, stages: Iterable[Stage]) -> None:
        self.stages: tuple[Stage, ...] = copy.deepcopy(tuple(stages))
        self.lost_state = False

    def outgoing(self, data: bytes, shared: SharedWork | None = None) -> bytes | None:
        """Run the stages in order. None means that one dropped the message.

        Raises what a stage raises, or TypeError if one returns something other than bytes.
        """
        try:
            for index, stage in enumerate(self.stages):
                if shared is not None and type(stage) is Compress:  # a subclass may keep state
                    data = shared.compress(index, stage, data)
                    continue
                result = stage.outgoing(data)
                if result is None:
                    return None
                data = result if type(result) is bytes else _as_bytes(result, stage, "outgoing")
        except BaseException as error:
            self._handle_error(error)
            raise
        return data if shared is None else shared.share(data)

    def incoming(self, data: bytes, limit: int) -> bytes | None:
        """Run the stages in reverse. None means that one dropped the message.

        Raises as `outgoing` does, and ValueError if `Compress` would inflate past about `limit`
        bytes. The caller still checks the result's exact size.
        """
        token = _inflate_limit.set(limit + _STAGE_ALLOWANCE * (len(self.stages) - 1))
        try:
            for stage in reversed(self.stages):
                result = stage.incoming(data)
                if result is None:
                    return None
                data = result if type(result) is bytes else _as_bytes(result, stage, "incoming")
            return data
        except BaseException as error:
            self._handle_error(error)
            raise
        finally:
            _inflate_limit.reset(token)

    def _handle_error(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            self.lost_state = any(
                stage.changes_wire and stage.__getstate__() is not None for stage in self.stages
            )


class Pipelines:
    """One connection's pipeline for each channel that has stages, copied on first use."""

    __slots__ = ("_copies", "_stages")

    def __init__(self, stages: Sequence[Sequence[Stage]]) -> None:
        self._stages = stages
        self._copies: dict[int, Pipeline] = {}

    def get(self, channel: int) -> Pipeline | None:
        if channel not in self._copies and self._stages[channel]:
            self._copies[channel] = Pipeline(self._stages[channel])
        return self._copies.get(channel)


def _as_bytes(result: object, stage: Stage, method: str) -> bytes:
    if isinstance(result, bytes | bytearray | memoryview):
        return bytes(result)
    raise TypeError(
        f"{type(stage).__name__}.{method} must return bytes, or None to drop the message, "
        f"not {type(result).__name__}."
    )
