"""The contract of a back end, and what is particular to Redis and to SQLite."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from threading import Barrier

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.errors import InputError, StoreError
from ringfence.store.backend import drop, open_backend
from ringfence.store.cluster import ClusterBackend
from tests.servers import RedisServer, cluster_url, empty, free_port, wait_until

keys = st.binary(max_size=3).map(b"rf:x:".__add__) | st.sampled_from([b"rf:x:{a}", b"rf:x:*", b"rf:x:\r\n"])


@pytest.fixture
def backend(store):
    return store.backend


@settings(max_examples=25)
@given(steps=st.lists(st.tuples(st.booleans(), st.dictionaries(keys, st.none() | st.binary())), max_size=5))
def test_a_back_end_behaves_as_a_dict(backend, store_url, steps):
    empty(store_url)
    expected, state = {}, None
    for number, (atomic, changes) in enumerate(steps):
        if atomic:
            assert backend.commit(state, b"%d" % number, changes)
            state = b"%d" % number
        else:
            backend.put(changes)
        expected |= changes
    assert backend.get([*expected, *expected]) == [*expected.values(), *expected.values(), state]


def test_a_commit_from_an_outdated_state_changes_nothing(backend):
    assert backend.commit(None, b"one", {b"rf:a": b"1"})
    assert not backend.commit(None, b"two", {b"rf:a": None, b"rf:b": b"2"})
    assert backend.get([b"rf:a", b"rf:b"]) == [b"1", None, b"one"]


def test_forty_thousand_keys_go_in_one_call_and_are_dropped_by_prefix(backend):
    changes = {b"rf:x:%d" % number: b"v" for number in range(40_000)}
    assert backend.commit(None, b"state", changes | {b"rf:y:}rf:x:": b"kept"})
    assert backend.get(list(changes)) == [b"v"] * len(changes) + [b"state"]
    drop(backend, b"rf:x:")
    assert backend.get([*changes, b"rf:y:}rf:x:"]) == [None] * len(changes) + [b"kept", b"state"]


def test_a_lease_has_one_holder_until_it_is_given_up_or_runs_out(backend):
    assert backend.lease(b"rf:l", b"first", 60)
    assert backend.lease(b"rf:l", b"first", 60)
    assert not backend.lease(b"rf:l", b"second", 60)
    assert not backend.lease(b"rf:l", b"second", 0)
    assert backend.lease(b"rf:l", b"first", 0)
    assert backend.lease(b"rf:l", b"second", 0.01)
    time.sleep(0.03)
    assert backend.lease(b"rf:l", b"first", 60)


@pytest.mark.parametrize("scheme", ["redis", "redis+cluster"])
def test_an_unreachable_redis_is_a_store_error_without_the_password(scheme):
    with pytest.raises(StoreError) as raised:
        open_backend(f"{scheme}://:hunter2@127.0.0.1:{free_port()}").get([])
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["postgres://u:hunter2@db", "redis://:hunter2/x@db", "redis://:[hunter2@db"])
def test_a_bad_address_is_refused_without_the_password(url):
    with pytest.raises(InputError, match="RINGFENCE_STORE") as raised:
        open_backend(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--appendonly", "no"], "appendonly yes"),
        (["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "noeviction"),
    ],
)
def test_a_redis_that_could_lose_writes_is_refused(tmp_path, options, advice):
    with RedisServer(tmp_path, *options) as server, pytest.raises(StoreError, match=advice):
        open_backend(server.url).check(durable=True)


def test_a_store_with_no_memory_limit_is_never_full(backend):
    assert backend.fullness() == 0


def test_fullness_is_the_share_of_maxmemory_in_use(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "100mb") as server:
        server.client.setrange("ballast", 30 * 2**20, "x")
        assert 0.3 < open_backend(server.url).fullness() < 0.4


def test_a_redis_out_of_memory_takes_no_part_of_a_commit(tmp_path):
    with RedisServer(tmp_path) as server:
        backend = open_backend(server.url)
        backend.commit(None, b"one", {b"rf:a": b"1"})
        server.client.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="maxmemory"):
            backend.commit(b"one", b"two", {b"rf:a": None, b"rf:b": b"2"})
        assert backend.get([b"rf:a", b"rf:b"]) == [b"1", None, b"one"]


def test_a_commit_is_acknowledged_only_once_replicas_have_it(tmp_path):
    with (
        RedisServer(tmp_path / "primary", "--repl-diskless-sync-delay", "0") as primary,
        RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(primary.port)) as replica,
    ):
        wait_until(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
        backend = open_backend(primary.url)
        assert backend.commit(None, b"one", {b"rf:a": b"1"})
        assert replica.client.get(b"rf:a") == b"1"
        replica.pause()
        with pytest.raises(StoreError, match="0 of 1 Redis replicas"):
            backend.commit(b"one", b"two", {b"rf:a": b"2"})


@pytest.mark.parametrize("store_url", ["cluster"], indirect=True)
class TestCluster:
    def test_keys_spread_over_the_shards(self, backend, cluster_servers):
        backend.put({b"rf:x:%d" % number: b"v" for number in range(9000)})
        assert all(2500 < server.client.dbsize() < 3500 for server in cluster_servers)

    def test_another_finishes_a_half_applied_commit_and_a_late_applier_is_fenced(
        self, backend, cluster_servers
    ):
        class Stalls(ClusterBackend):
            def _apply(self, number, state, changes):
                self.resume = lambda: ClusterBackend._apply(self, number, state, changes)

        stalled = Stalls(cluster_url(cluster_servers).replace("+cluster", ""))
        names = [b"rf:x:%d" % number for number in range(50)]
        assert stalled.commit(None, b"one", dict.fromkeys(names, b"old"))
        assert not backend.commit(None, b"other", {})
        assert backend.get(names) == [b"old"] * 50 + [b"one"]
        assert backend.commit(b"one", b"two", dict.fromkeys(names, b"new"))
        stalled.resume()
        assert backend.get(names) == [b"new"] * 50 + [b"two"]


@pytest.fixture
def half_made(tmp_path):
    """A connection that is writing a new SQLite file, as another process does when it makes the store."""
    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def test_a_new_sqlite_store_waits_for_whoever_else_is_making_it(tmp_path, half_made):
    with closing(open_backend(f"sqlite:///{tmp_path / 'store.db'}")) as backend, ThreadPoolExecutor() as pool:
        written = pool.submit(backend.put, {b"rf:a": b"1"})
        assert not wait([written], timeout=0.2).done
        half_made.execute("COMMIT")
        written.result()
        assert backend.get([b"rf:a"]) == [b"1", None]


def test_a_new_sqlite_store_that_stays_locked_is_a_store_error(tmp_path, half_made, monkeypatch):
    monkeypatch.setattr("ringfence.store.sqlite.TIMEOUT", 0.05)
    with pytest.raises(StoreError, match="database is locked"):
        open_backend(f"sqlite:///{tmp_path / 'store.db'}").get([])


def test_replicas_that_open_a_new_sqlite_store_at_once_all_get_in(tmp_path):
    together, names = Barrier(4), [b"rf:a", b"rf:b", b"rf:c", b"rf:d"]

    def write(url, name):
        with closing(open_backend(url)) as backend:
            together.wait()
            backend.put({name: b"1"})

    with ThreadPoolExecutor(len(names)) as pool:
        for number in range(100):
            url = f"sqlite:///{tmp_path / str(number)}"
            list(pool.map(write, [url] * len(names), names))
            with closing(open_backend(url)) as backend:
                assert backend.get(names) == [b"1"] * len(names) + [None]
