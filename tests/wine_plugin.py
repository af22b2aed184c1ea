"""The pytest plugin of `make test-windows`: what CI runs under Wine, and what Wine cannot run."""

import re
from fnmatch import fnmatchcase

import pytest

# Patterns of test ids, each with the way in which Wine 8 differs from Windows.
ARTEFACTS = {
    "*::test_a_reply_leaves_from_the_address_that_was_dialled?c-*-127.0.0.2?": (
        "WSASendMsg ignores the source address that it is given"
    ),
    "*::test_a_nat_may_change_the_port_and_then_the_address*": (
        "a socket that is bound to 127.0.0.2 sends from 127.0.0.1"
    ),
}

SYSTEM_TESTS = (
    *("tests/aio/", "tests/cli/", "tests/identity/", "tests/net/", "tests/runtime/"),
    "tests/p2p/test_real_sessions.py",
    "tests/tunnels/test_websocket_sockets.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--touching-the-system",
        action="store_true",
        help="only quick tests of sockets, threads, files, clocks and the command line",
    )


def pytest_ignore_collect(collection_path, config):
    """Importing is slow under Wine, so files with nothing to select are not imported."""
    if config.getoption("--touching-the-system") and collection_path.match("test_*.py"):
        listed = collection_path.relative_to(config.rootpath).as_posix().startswith(SYSTEM_TESTS)
        if not listed and not re.search(rb"[(,] ?loopback[,)]", collection_path.read_bytes()):
            return True
    return None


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
