"""Which pages may open a tunnel."""

from collections.abc import Collection


def admits_origin(allowed: Collection[str] | None, origin: str | None) -> bool:
    """`allowed` is in lower case, or None for any. Only browsers send an origin."""
    return allowed is None or origin is None or origin.lower() in allowed
