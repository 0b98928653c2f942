"""Two workers under load, while their Redis, the link to it or they themselves fail."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import redis

from ringfence.errors import StoreError
from ringfence.graph.build import write_graph
from ringfence.store.export import export
from ringfence.store.layout import prefix_of
from ringfence.store.publish import publish
from ringfence.store.store import Store
from service.client import ServiceError
from tests.faults.disks import full_disk
from tests.faults.network import Link
from tests.servers import RedisServer, wait_until
from tests.service.running import Deployment

PASSWORD, DATABASE = "p@ss/word", 3


def url_through(link):
    return f"redis://:p%40ss%2Fword@127.0.0.1:{link.port}/{DATABASE}"


@pytest.fixture(scope="module")
def service(load, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    server = RedisServer(folder / "redis", "--requirepass", PASSWORD, "--appendfsync", "always")
    server.client = redis.Redis("127.0.0.1", server.port, DATABASE, PASSWORD, protocol=2)
    with Link(server.port) as link:
        deployment = Deployment(folder, "--workers", "2", RINGFENCE_STORE=url_through(link))
        deployment.redis, deployment.link = server, link
        with deployment:
            deployment.launch(load.contents)
            wait_until(lambda: deployment.log.read_text().count("Serving version") == 2)
            yield deployment
    assert "Traceback" not in deployment.log.read_text()
    assert "p%40ss" not in deployment.log.read_text()


@pytest.fixture(autouse=True)
def _mended(service):
    yield
    service.link.delay, service.link.cut = 0, False
    service.redis.client.config_set("maxmemory", 0, "appendfsync", "always")


def test_a_killed_redis_is_found_again_with_its_password_and_database(load, service):
    with load(service) as traffic:
        service.redis.kill()
        traffic.await_refusal("Redis")
        service.redis.start()
    assert list(service.redis.client.info("keyspace")) == [f"db{DATABASE}"]


def test_a_slow_redis_and_then_one_whose_replies_are_lost(load, service):
    with load(service) as traffic:
        service.link.delay = 0.05
        traffic.await_progress(2)
        service.link.delay, service.link.cut = 0, True
        traffic.await_refusal("Timeout")
        service.link.cut = False


def test_a_redis_out_of_memory_still_scores(load, service):
    with load(service) as traffic:
        service.redis.client.config_set("maxmemory", 1)
        traffic.await_refusal("maxmemory")
        assert traffic.can_score()
        service.redis.client.config_set("maxmemory", 0)


def test_a_graph_too_large_for_redis_gives_its_memory_back(load, service, tmp_path):
    large = write_graph(load.make(40_000), tmp_path / "large")
    with load(service), Store(service.store_url) as store:
        keys = service.redis.client.dbsize()
        service.redis.client.config_set("maxmemory", service.redis.client.info()["used_memory"] + 4 * 2**20)
        with pytest.raises(StoreError, match="maxmemory"):
            publish(large, store, home=service.folder)
        assert service.redis.client.dbsize() < keys + 1000


def test_a_redis_with_a_full_disk_still_scores(load, service):
    service.redis.client.config_set("appendfsync", "everysec")  # With `always` it exits, as if killed.
    with load(service) as traffic, full_disk(service.redis.process.pid):
        traffic.await_refusal("AOF")
        assert traffic.can_score()


def test_a_flushed_redis_says_what_to_run(load, service, tmp_path):
    with load(service) as traffic:
        pass
    with Store(service.store_url) as store:
        backup = export(store, tmp_path / "backup")
        ids = backup.ids.to_pylist()
        before = service.client.score(ids)
        service.redis.client.flushall()
        for call, argument in ((service.client.score, ids), (traffic.send, traffic.acknowledged)):
            with pytest.raises(ServiceError, match="ringfence publish"):
                call(argument)
        assert service.http.get("/readyz").status_code == 503
        publish(backup, store, home=service.folder)
    assert service.client.score(ids).scores == before.scores


def test_a_publish_killed_midway_changes_nothing_and_the_next_clears_up(load, service, tmp_path):
    other = write_graph(replace(load.contents, values=load.contents.values + 1), tmp_path / "other")
    command = [sys.executable, "-m", "ringfence_cli", "publish", other.path]
    with load(service) as traffic, Link(service.redis.port) as slow, Store(service.store_url) as store:
        snapshots = len(list((service.folder / "snapshots").iterdir()))
        slow.delay, variables = 0.2, service.variables | {"RINGFENCE_STORE": url_through(slow)}
        with subprocess.Popen(command, env=os.environ | variables) as publisher:
            half_built = prefix_of(wait_until(lambda: store.state()[1].building)) + b"*"
            wait_until(lambda: len(service.redis.client.keys(half_built)) > 1)
            publisher.kill()
        traffic.await_progress()
        publish(service.graph, store, home=service.folder)
        assert not service.redis.client.keys(half_built)
    assert len(list((service.folder / "snapshots").iterdir())) == snapshots


def test_killed_workers_are_replaced(load, service):
    workers = subprocess.check_output(["pgrep", "-P", str(service.process.pid), "-f", "spawn_main"]).split()
    with load(service) as traffic:
        for worker in workers:
            os.kill(int(worker), signal.SIGKILL)
            traffic.await_progress()
    assert any("did not answer" in refusal for refusal in traffic.refusals)
