"""A set of results, and the file that keeps it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from .control import Report

FORMAT = 1


class NotMeasured(Exception):
    """The case or the library was left out of this run."""


class Failed(Exception):
    """The library ran and failed; the text is its name."""


@dataclass
class Results:
    cases: dict[str, Report] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        """Raises OSError, or ValueError if the file is not of this format."""
        stored = json.loads(path.read_text(encoding="utf-8"))
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError(f"it is not in results format {FORMAT}")
        return cls(stored["cases"])

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, "cases": self.cases}, indent=1)
        path.write_text(text + "\n", encoding="utf-8")

    def libraries(self, case: str) -> dict[str, Report]:
        """The result of each library that ran in `case`, failures included."""
        return dict(self.cases[case]["libraries"]) if case in self.cases else {}

    def figures(self, case: str, library: str) -> Report:
        """Raises NotMeasured or Failed."""
        result = self.libraries(case).get(library)
        if result is None:
            raise NotMeasured
        if "error" in result:
            raise Failed(library)
        return result

    def value(self, case: str, library: str, figure: str) -> float:
        """Raises NotMeasured or Failed."""
        return float(self.figures(case, library)[figure])
