"""Inputs: their form, and the queue in which a host keeps a player's. See docs/sync-protocol.md."""

import dataclasses
import math
from collections import deque
from typing import Any, Final, NamedTuple, final

import msgspec

from tickwire import _checks as checks
from tickwire._errors import InvalidMessage, MessageTooLarge, UnknownMessage
from tickwire._schema.codec import Invalid
from tickwire._schema.forms import Form
from tickwire._schema.schema import Layout
from tickwire._schema.values import check_shape
from tickwire.sync._numbers import COUNTER_BITS, Reader, unzigzag, varint, zigzag

MAX_INPUT: Final = 1024  # bytes
MAX_REPEATED: Final = 128  # inputs in one message

_SAVED_TIME: Final = 0.25  # for how many seconds of ticks a late player may catch up
_MOST_IN_A_TICK: Final = 2
_CUSHION: Final = 0.05  # seconds of inputs that may wait, so that the next late one leaves no gap


class Input(NamedTuple):
    number: int
    drawn: int  # the host's time that the player was drawing, in milliseconds
    data: bytes
    command: Any


@final
class InputForm:
    def __init__(self, layout: Layout) -> None:
        self._cls = layout.input
        self._hooks = layout.hooks
        self._form = None if layout.input is None else Form(layout.input, layout.hooks)

    def encode(self, command: object) -> tuple[bytes, Any]:
        """The bytes, and the command as the host will have it."""
        name = type(command).__name__
        if self._form is None or self._cls is None:
            raise UnknownMessage("The schema has no input. Set Schema(input=...).")
        if type(command) is not self._cls:
            wanted, given = self._cls.__name__, checks.shown(command)
            raise UnknownMessage(f"An input must be an instance of {wanted}, not {given}.")
        try:
            data = self._form.encode(command)
        except Exception as error:
            cause = self._form.blame(command, error)
            raise InvalidMessage(f"This {name} cannot be encoded: {cause}.") from None
        if len(data) > MAX_INPUT:
            raise MessageTooLarge(len(data), MAX_INPUT, "Send that as a message, not as an input.")
        try:
            return data, self.decode(data)
        except Invalid as invalid:
            raise InvalidMessage(str(invalid)) from None

    def decode(self, data: bytes) -> Any:
        """Raises `Invalid`."""
        form = self._form
        if form is None or self._cls is None:
            raise Invalid("An input came, and the schema declares none.")
        try:
            check_shape(data, True, form.keys)
            command = form.decode(data)
            self._check_finite(command, "$")
        except Exception as error:  # the game's own __post_init__ may raise anything
            cause = form.explain(error)
            raise Invalid(f"The {self._cls.__name__} input is invalid: {cause}.") from None
        return command

    def _check_finite(self, value: Any, path: str) -> None:
        if isinstance(value, float):
            if not math.isfinite(value):
                raise ValueError(f"Expected a finite `float` - at `{path}`")
        elif isinstance(value, int | str | bytes | None):
            pass
        elif isinstance(value, msgspec.Struct):
            for name in value.__struct_fields__:
                self._check_finite(getattr(value, name), f"{path}.{name}")
        elif dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                self._check_finite(getattr(value, field.name), f"{path}.{field.name}")
        elif isinstance(value, list | tuple | set | frozenset | dict):
            for item in value.items() if isinstance(value, dict) else value:
                self._check_finite(item, path)
        elif hasattr(value, "tolist"):  # an array
            self._check_finite(value.tolist(), path)
        elif (converter := self._hooks.find(type(value))) is not None:
            self._check_finite(converter.encode(value), path)


def write_inputs(inputs: list[Input]) -> bytes:
    """Their numbers are consecutive."""
    out = [varint(inputs[0].number)] if inputs else []
    drawn, data = 0, b""
    for each in inputs:
        out.append(varint(zigzag(each.drawn - drawn)))
        out.append(varint(0) if each.data == data else varint(len(each.data)) + each.data)
        drawn, data = each.drawn, each.data
    return b"".join(out)


@final
class InputQueue:
    """One connection's inputs. It earns one a tick, and may save a few up for when it is late.

    It is a jitter buffer. An input that is late delays those after it, so that ticks go on getting
    one each and others see even motion. That delay is given back once it has gone unused.

    Attributes:
        done: The number of the latest input that was taken or dropped.
        drawn: That of the latest that was taken, or None.
    """

    def __init__(self, form: InputForm, tick_rate: float, tick: int) -> None:
        self.done = 0
        self.drawn: int | None = None
        self._form = form
        self._most_credit = max(_MOST_IN_A_TICK, math.ceil(_SAVED_TIME * tick_rate))
        self._cushion = math.ceil(_CUSHION * tick_rate)
        self._window = math.ceil(tick_rate)
        self._waiting: deque[Input] = deque()
        self._newest = 0
        self._tick = tick
        self._credit = 1
        self._taken = 0  # in this tick
        self._backed_up_since = tick
        self._spare_since = tick  # every tick since then has left an input waiting

    def read(self, reader: Reader) -> None:
        """Queue the new inputs in the rest of a message. Raises `Invalid`."""
        if not reader.more():
            return
        first = reader.varint(COUNTER_BITS)
        found: list[tuple[int, bytes]] = []
        drawn, data = 0, b""
        while reader.more():
            drawn += unzigzag(reader.varint(COUNTER_BITS))
            size = reader.varint()
            if size > MAX_INPUT or len(found) == MAX_REPEATED:
                raise Invalid("A message has too many inputs, or too large a one.")
            data = reader.take(size) if size else data
            found.append((drawn, data))
        capacity = 2 * self._most_credit
        for index in range(max(0, self._newest + 1 - first, len(found) - capacity), len(found)):
            drawn, data = found[index]
            self._newest = first + index
            self._waiting.append(Input(self._newest, drawn, data, self._form.decode(data)))
        self._keep_newest(capacity)

    def take(self, tick: int) -> Input | None:
        """The next input, if the tick after the commit numbered `tick` may have one more."""
        if tick != self._tick:
            self._begin_tick(tick)
        if not self._waiting or self._credit == 0 or self._taken == _MOST_IN_A_TICK:
            return None
        if self._taken:
            if len(self._waiting) <= self._cushion and tick - self._spare_since <= self._window:
                return None
            self._spare_since = tick
        self._credit -= 1
        self._taken += 1
        taken: Input = self._waiting.popleft()
        self.done, self.drawn = taken.number, taken.drawn
        if len(self._waiting) <= self._cushion:
            self._backed_up_since = tick
        return taken

    def _begin_tick(self, tick: int) -> None:
        self._credit = min(self._most_credit, self._credit + tick - self._tick)
        self._tick, self._taken = tick, 0
        if len(self._waiting) <= 1:
            self._backed_up_since = self._spare_since = tick
        elif tick - self._backed_up_since > self._window:  # or the delay would stay for ever
            self._keep_newest(1)

    def _keep_newest(self, count: int) -> None:
        while len(self._waiting) > count:
            self.done = self._waiting.popleft().number
