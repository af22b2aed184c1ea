import pytest
from agones_stand_in import StandIn


@pytest.fixture(autouse=True)
def late_sidecar(monkeypatch):
    """A stand-in that has not started. No test here can reach any other sidecar."""
    stand_in = StandIn()
    monkeypatch.setenv("AGONES_SDK_HTTP_PORT", str(stand_in.port))
    yield stand_in
    stand_in.stop()
    assert stand_in.violations == []


@pytest.fixture
def sidecar(late_sidecar):
    return late_sidecar.start()
