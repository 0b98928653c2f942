import os

import pytest
from hypothesis import HealthCheck, settings

import model_registry  # noqa: F401  It turns MLflow's telemetry off, before any test imports MLflow.
from tests.servers import RedisServer, cluster_url, redis_cluster

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("DGLBACKEND", "pytorch")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test reaches the store, registry or keys of whoever runs it."""
    for name in ("RINGFENCE_STORE", "RINGFENCE_API_KEYS", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RINGFENCE_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster_servers(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), primaries=3) as servers:
        yield servers


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    redis_server.client.flushall()
    return redis_server.url


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def store_url(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    if request.param == "redis":
        return request.getfixturevalue("redis_url")
    servers = request.getfixturevalue("cluster_servers")
    for server in servers:
        server.client.flushall()
    return cluster_url(servers)
