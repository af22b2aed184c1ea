"""Prints the project's dependencies and those of the named extras, one to a line.

With --lowest, whatever a user would install is pinned to the lowest version allowed. The tools of
the `dev` extra are left free.
"""

import argparse
import tomllib
from pathlib import Path

# Left out with --lowest: they need a newer rich and mypy-extensions than tickwire does.
_LINTERS = ("import-linter", "mypy>")


def lowest(requirement: str) -> str:
    versions, separator, marker = requirement.partition(";")
    if ">=" not in versions:
        raise SystemExit(f"pyproject.toml gives no lowest version in {requirement!r}.")
    return versions.replace(">=", "==") + separator + marker


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true")
    parser.add_argument("extras", nargs="*")
    options = parser.parse_args()
    groups = {"": project["dependencies"], **project["optional-dependencies"]}
    for name in ("", *options.extras):
        for requirement in groups[name]:
            if options.lowest and name != "dev":
                print(lowest(requirement))
            elif not (options.lowest and requirement.startswith(_LINTERS)):
                print(requirement)


if __name__ == "__main__":
    main()
