import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(params=["rudp", "quic"])
def transport(request):
    return request.param


@pytest.fixture
def needs():
    """`needs(found, "what")` skips without a system-level tool, except where CI requires it."""

    def check(found, what):
        if found:
            return
        if os.environ.get("TICKWIRE_REQUIRE_SYSTEM_TESTS"):
            pytest.fail(f"this run requires {what}")
        pytest.skip(f"needs {what}")

    return check
