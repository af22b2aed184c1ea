import shutil

import pytest
from agones_stand_in import StandIn
from fleet_processes import REDIS_SERVER, Cluster, RedisServer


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


@pytest.fixture(autouse=True)
def no_other_redis(monkeypatch):
    monkeypatch.delenv("TICKWIRE_REDIS", raising=False)


@pytest.fixture
def redis_server(needs, tmp_path):
    needs(shutil.which(REDIS_SERVER), REDIS_SERVER)
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster
