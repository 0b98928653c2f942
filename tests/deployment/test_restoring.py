"""The ways back that docs/operations.md gives."""

import shutil
import subprocess

import pytest

from ringfence.errors import ConflictError, InputError
from ringfence.graph.build import write_graph
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.ringfence.store.histories import IDS, history, imported
from tests.servers import RedisServer
from tests.subgraphs import assert_store_equals

WRITES = history("transfers", 1)[0][:90]


def holds(store, count, folder):
    assert_store_equals(store, write_graph(imported("transfers", WRITES[:count]), folder / "expected"), IDS)


@pytest.fixture
def store(redis_url, tmp_path):
    """30 writes were imported and 30 came live. Another 30 follow the backup."""
    with Store(redis_url) as store:
        publish(write_graph(imported("transfers", WRITES[:30]), tmp_path / "first"), store)
        store.write(WRITES[30:60])
        yield store


@pytest.fixture
def backup(store, tmp_path):
    graph = export(store, tmp_path / "backup")
    store.write(WRITES[60:])
    return graph


def test_a_backup_alone_restores_a_lost_redis_and_home(store, backup, redis_server, tmp_path):
    redis_server.client.flushall()
    shutil.rmtree(tmp_path / "home")
    publish(backup, store)
    holds(store, 60, tmp_path)


def test_a_backup_restores_a_lost_home_and_keeps_later_writes(store, backup, tmp_path):
    shutil.rmtree(tmp_path / "home")
    with pytest.raises(InputError, match="snapshot"):
        export(store, tmp_path / "next")
    publish(backup, store)
    publish(export(store, tmp_path / "next"), store)
    holds(store, 90, tmp_path)


def test_a_backup_from_before_the_last_retraining_must_be_forced(store, backup, tmp_path):
    publish(export(store, tmp_path / "next"), store)
    shutil.rmtree(tmp_path / "home")
    with pytest.raises(ConflictError, match="--supersede"):
        publish(backup, store)
    publish(backup, store, supersede=True)
    holds(store, 60, tmp_path)


def test_a_dump_restores_redis_when_it_is_named_as_the_log(store, redis_server, tmp_path):
    (tmp_path / "new").mkdir()
    dump = ["redis-cli", "-u", redis_server.url, "--rdb", tmp_path / "new/appendonly.aof"]
    redis_server.client.config_set("repl-diskless-sync-delay", 0)
    subprocess.run(dump, check=True, capture_output=True)
    with RedisServer(tmp_path / "new") as server, Store(server.url) as restored:
        restored.write(WRITES[60:])
        publish(export(restored, tmp_path / "next"), restored)
        holds(restored, 90, tmp_path)
