"""The player's own entity, ahead of the host: its last exact row, and then the inputs since."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

from tickwire.sync._blending import gap, moved
from tickwire.sync._inputs import Input
from tickwire.sync._rows import Row

_EASING = 0.1  # the seconds in which a correction shrinks to about a third
_NEGLIGIBLE = 1e-6

_Gaps = dict[str, list[float]]  # for each `Smooth` field


class Prediction:
    def __init__(self, predict: Callable[[Any, Any], object]) -> None:
        self._predict = predict
        self._id: int | None = None
        self._row: Row | None = None
        self._confirmed = 0  # the number of the last input that the row includes
        self._applied = 0  # and that `_entity` does
        self._entity: Any = None
        self._step: _Gaps = {}  # back to before the last input, which is drawn over one tick
        self._error: _Gaps = {}  # to where it was drawn before the host corrected it
        self._eased_at = 0.0

    def update(
        self, entity_id: int, row: Row, confirmed: int, pending: Iterable[Input], now: float
    ) -> None:
        """`pending` has the inputs after the one numbered `confirmed`."""
        self._ease(now)
        if (entity_id, row, confirmed) != (self._id, self._row, self._confirmed):
            self._reconcile(entity_id, row, confirmed, pending)
        for each in pending:
            if each.number > self._applied:
                before = {name: copy.copy(getattr(self._entity, name)) for name in self._smooth()}
                self._applied = each.number
                self._predict(self._entity, each.command)
                self._step = self._gaps_to(before)

    def _reconcile(
        self, entity_id: int, row: Row, confirmed: int, pending: Iterable[Input]
    ) -> None:
        entity = row.build()
        for each in pending:
            if each.number <= self._applied:
                self._predict(entity, each.command)
        old, old_row, same_id = self._entity, self._row, self._id == entity_id
        self._id, self._row, self._confirmed, self._entity = entity_id, row, confirmed, entity
        alike = old_row is not None and same_id and type(old) is type(entity)
        if not alike or old_row is None or old_row.teleports() != row.teleports():
            self._step, self._error = {}, {}
            return
        corrections = self._gaps_to({name: getattr(old, name) for name in self._smooth()})
        for name, correction in corrections.items():
            self._error[name] = _add(correction, self._error.get(name), 1.0)

    def release(self) -> None:
        """The player owns nothing, so whatever it is given next is not eased from an old place."""
        self._id = None

    def restart(self) -> None:
        """Inputs are numbered afresh, for a new host."""
        self._applied, self._confirmed = 0, -1

    def draw(self, fraction: float) -> Any:
        """`fraction` is how much of the last input's tick has passed."""
        assert self._row is not None
        values = {}
        for name, wrap in self._smooth().items():
            value = getattr(self._entity, name)
            by = _add(gap(value, value, 0.0), self._error.get(name), 1.0)
            values[name] = moved(value, _add(by, self._step.get(name), 1 - fraction), wrap, value)
        entity = copy.copy(self._entity)
        self._row.kind.declared.update(entity, values)
        return entity

    def _smooth(self) -> dict[str, float]:
        assert self._row is not None
        smooth: dict[str, float] = self._row.kind.declared.smooth
        return smooth

    def _gaps_to(self, values: dict[str, Any]) -> _Gaps:
        smooth = self._smooth().items()
        return {name: gap(getattr(self._entity, name), values[name], wrap) for name, wrap in smooth}

    def _ease(self, now: float) -> None:
        left = math.exp((self._eased_at - now) / _EASING)
        self._eased_at = now
        self._error = {
            name: [each * left for each in error]
            for name, error in self._error.items()
            if any(abs(each * left) > _NEGLIGIBLE for each in error)
        }


def _add(one: list[float], other: list[float] | None, scale: float) -> list[float]:
    return one if other is None else [a + b * scale for a, b in zip(one, other, strict=False)]
