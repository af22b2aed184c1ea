def find_changes(
    entities: list[object], shadows: list[object], cls: type, names: tuple[str, ...], /
) -> list[int]:
    """The twin of `_sheets.find_changes`."""

def update_row(
    old: bytes, rules: bytes, values: list[object], start: int, mask: int, /
) -> bytes | None:
    """The twin of `Kind.write`, for the columns in `mask`, whose values begin at `start`."""

def write_records(changes: list[object], blanks: list[bytes], /) -> bytes | None:
    """The twin of `_deltas.write_records`."""
