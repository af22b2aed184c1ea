"""What a game writes in `Annotated`, on an entity's fields."""

from dataclasses import dataclass
from typing import Final, final

from msgspec import inspect as kinds

from tickwire import _checks as checks
from tickwire._errors import ConfigError
from tickwire._schema.entities import Field, Mark


def is_number(kind: kinds.Type) -> bool:
    """Whether it is an int or a float, with no constraint but its bounds."""
    return isinstance(kind, kinds.IntType | kinds.FloatType) and kind.multiple_of is None


def _is_vector(kind: kinds.Type) -> bool:
    if isinstance(kind, kinds.TupleType):
        return all(isinstance(item, kinds.FloatType) for item in kind.item_types)
    cls = kind.cls if isinstance(kind, kinds.CustomType) else object
    return cls.__module__.startswith("pygame") and cls.__name__ in ("Vector2", "Vector3")


@final
@dataclass(frozen=True)
class Smooth(Mark):
    """Marks a field that `Replica.smooth` blends between commits.

    The field is a float, an int, a tuple of floats, or pygame's `Vector2` or `Vector3`.

    Attributes:
        step: Rounds a float to a multiple of this, which saves most of its bytes. The entity's
            owner still gets the exact value. With None, everybody does.
        wrap: The period of an angle, such as 360, so that it is blended the short way round.

    Raises:
        ConfigError: A value is not a positive number.
    """

    step: float | None = None
    wrap: float | None = None

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Smooth.")
        fields.optional("step", checks.positive)
        fields.optional("wrap", checks.positive)

    def _describe(self, field: Field) -> str:
        if not is_number(field.kind) and not _is_vector(field.kind):
            raise ConfigError(
                f"{field.title} is Smooth, so it must be a float, an int, a tuple of floats, or "
                "pygame's Vector2 or Vector3."
            )
        if self.step is not None and not isinstance(field.kind, kinds.FloatType):
            raise ConfigError(
                f"{field.title} has a step, so it must be a float. Leave the step out, or give "
                "each coordinate a float field."
            )
        return f"smooth(step={self.step}, wrap={self.wrap})"


@final
class _OwnerOnly(Mark):
    def __repr__(self) -> str:
        return "OwnerOnly"

    def _describe(self, field: Field) -> str:
        if field.default is None:
            raise ConfigError(f"{field.title} is OwnerOnly. Give it a default, for others to see.")
        return "owner only"


OwnerOnly: Final[Mark] = _OwnerOnly()
"""Marks a field that is sent only to the entity's owner. Everybody else sees its default."""
