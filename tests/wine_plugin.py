"""The pytest plugin of `make test-windows`: what CI runs under Wine, and what Wine cannot run."""

from fnmatch import fnmatchcase

import pytest

# Patterns of test ids, each with the way in which Wine 8 differs from Windows.
ARTEFACTS = {}

SYSTEM_TESTS = (
    *("tests/aio/", "tests/cli/", "tests/identity/", "tests/net/", "tests/runtime/"),
    "tests/p2p/test_real_sessions.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--touching-the-system",
        action="store_true",
        help="only quick tests of sockets, threads, files, clocks and the command line",
    )


def touches_the_system(item):
    if item.get_closest_marker("slow") or {"world", "arena"} & {*item.fixturenames}:
        return False
    return item.nodeid.startswith(SYSTEM_TESTS) or "loopback" in item.fixturenames


def pytest_collection_modifyitems(config, items):
    if config.getoption("--touching-the-system"):
        config.hook.pytest_deselected(items=[i for i in items if not touches_the_system(i)])
        items[:] = filter(touches_the_system, items)
    for item in items:
        for pattern, artefact in ARTEFACTS.items():
            if fnmatchcase(item.nodeid, pattern):
                item.add_marker(pytest.mark.skip(reason=f"under Wine, {artefact}"))
