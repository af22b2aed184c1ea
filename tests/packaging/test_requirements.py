import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())


@pytest.mark.parametrize(
    "listed",
    [PROJECT["project"]["dependencies"], PROJECT["build-system"]["requires"]],
    ids=["running", "building"],
)
@pytest.mark.parametrize(
    ("platform", "machine", "newest_allowed"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_only_an_intel_mac_stays_on_the_last_cryptography_with_a_wheel_for_it(
    listed, platform, machine, newest_allowed
):
    system = {"sys_platform": platform, "platform_machine": machine}
    ranges = [
        each.specifier
        for each in map(Requirement, listed)
        if each.name == "cryptography" and (not each.marker or each.marker.evaluate(system))
    ]
    assert all("48.0" in versions for versions in ranges)
    assert all("49.0" in versions for versions in ranges) == newest_allowed
