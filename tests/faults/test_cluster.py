"""A service under load on a Redis Cluster of three primaries, one of which fails."""

from contextlib import suppress

import pytest

from ringfence.errors import StoreError
from ringfence.store.backend import STATE, open_backend
from ringfence.store.cluster import ClusterBackend
from service.client import ServiceError
from tests.faults.network import Link
from tests.servers import cluster_url, empty, redis_cluster, wait_until
from tests.service.running import Deployment

OPTIONS = "--cluster-node-timeout", "1000", "--repl-diskless-sync-delay", "0", "--appendfsync", "always"
KEYS = [b"key %d" % number for number in range(200)]


@pytest.fixture(scope="module")
def servers(load, tmp_path_factory):
    """New ones for each load, since a failover changes their roles."""
    with redis_cluster(tmp_path_factory.mktemp("cluster"), 3, *OPTIONS, spares=1) as started:
        yield started


@pytest.fixture(scope="module")
def service(load, servers, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("faults"), RINGFENCE_STORE=cluster_url(servers)) as deployment:
        yield deployment.launch(load.contents)


@pytest.fixture
def primaries(servers):
    """The one that holds the store's state comes first."""

    def holds_state(server):
        return bool(server.client.keys(b"*" + STATE))

    def holds_slots(server):
        return any(node[1] == server.port for _, _, node, *_ in server.client.cluster("SLOTS"))

    for server in servers:
        wait_until(lambda s=server: s.client.cluster("INFO")["cluster_state"] == "ok")
    return sorted(filter(holds_slots, servers), key=holds_state, reverse=True)


@pytest.fixture(autouse=True)
def _published(load, service):
    service.publish(load.contents)


@pytest.mark.parametrize("which", [0, 1], ids=["with the state", "another"])
def test_a_killed_primary_with_no_replica_is_waited_for(load, service, primaries, which):
    with load(service) as traffic:
        primaries[which].kill()
        traffic.await_refusal()
        primaries[which].start()


def test_a_primary_out_of_memory_takes_no_half_of_a_write(load, service, primaries):
    with load(service) as traffic:
        primaries[1].client.config_set("maxmemory", 1)
        try:
            traffic.await_refusal("maxmemory")
            assert not primaries[0].client.keys("*rf:pending")
            assert traffic.can_score()
        finally:
            primaries[1].client.config_set("maxmemory", 0)


def test_a_primary_that_lost_its_keys_gives_no_guessed_score(load, service, primaries):
    primaries[1].client.flushall()
    try:
        with pytest.raises(ServiceError, match=r"lost its keys.*ringfence publish"):
            service.client.score(load.contents.ids.to_pylist())
        backend = open_backend(service.store_url)
        (state,) = backend.get([])
        with pytest.raises(StoreError, match="lost its keys"):
            backend.commit(state, state, dict.fromkeys(KEYS, b"set"))
    finally:
        empty(service.store_url)


def test_writes_hold_after_the_primary_with_the_state_has_lost_its_keys(load, service, primaries):
    with load(service) as traffic:
        traffic.await_progress(30)
    primaries[0].client.flushall()
    with load(service):
        pass


def test_readers_finish_a_commit_whose_writer_died(service, monkeypatch):
    def dying(*_):
        raise StoreError("killed")

    backend = open_backend(service.store_url)
    (state,) = backend.get([])
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="killed"):  # noqa: PT012
        patch.setattr(ClusterBackend, "_apply", dying)
        backend.commit(state, state, dict.fromkeys(KEYS, b"set"))
    wait_until(lambda: backend.get(KEYS)[:-1] == [b"set"] * len(KEYS))


def test_a_cluster_whose_nodes_have_all_moved_is_found_by_its_address(tmp_path):
    def answers():
        with suppress(StoreError):
            return backend.get([])

    with Link(0) as address:
        backend = open_backend(f"redis+cluster://127.0.0.1:{address.port}")
        for name in ("before", "after"):
            with redis_cluster(tmp_path / name, 1) as (server,):
                address.target = server.port
                assert wait_until(answers) == [None]


def test_a_replica_takes_over_from_a_killed_primary(load, service, servers, primaries):
    (replica,) = set(servers) - set(primaries)
    name = replica.client.cluster("MYID").decode()
    replica.client.cluster("REPLICATE", primaries[0].client.cluster("MYID"))
    wait_until(lambda: primaries[0].client.info().get("slave0", {}).get("state") == "online")
    # Only the primaries that know it as a replica vote for it.
    for voter in primaries[1:]:
        wait_until(lambda v=voter: name in str(v.client.cluster("SLOTS")))
    with load(service) as traffic:
        traffic.await_progress(30)
        primaries[0].kill()
        traffic.await_refusal()
        traffic.await_progress()
        assert replica.client.info()["role"] == "master"
        primaries[0].start()
        wait_until(lambda: replica.client.info().get("slave0", {}).get("state") == "online")
