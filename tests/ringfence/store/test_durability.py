"""An acknowledged write is kept, whatever is killed."""

import random
import subprocess
import sys
import time

import pytest

from ringfence.errors import StoreError
from ringfence.graph.build import write_graph
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.ringfence.store.histories import IDS, history, imported
from tests.servers import RedisServer
from tests.subgraphs import assert_store_equals

WRITER = """
import sys
from ringfence.store.store import Store
from tests.ringfence.store.histories import history

structure, others = history("transfers", 3)
writes, store = structure + others, Store(sys.argv[1])
for at in range(int(sys.argv[2]), len(writes), 4):
    store.write(writes[at : at + 4])
    print(at + 4, flush=True)
"""


def test_a_writer_killed_at_any_moment_loses_no_acknowledged_write(store, store_url, tmp_path, request):
    structure, others = history("transfers", 3)
    writes, done, rng = structure + others, 200, random.Random(0)
    publish(write_graph(imported("transfers", writes[:done]), tmp_path / "first"), store)
    for _ in range(2):
        command = [sys.executable, "-c", WRITER, store_url, str(done)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as writer:
            acknowledged = [writer.stdout.readline() for _ in range(rng.randrange(5, 20))]
            time.sleep(rng.uniform(0, 0.01))
            writer.kill()
            done = int([*acknowledged, *writer.stdout][-1])
        # Only the request in flight is sent again.
        store.write(writes[done : done + 4])
        done += 4
        assert_store_equals(store, write_graph(imported("transfers", writes[:done]), tmp_path / "now"), IDS)


def test_writes_outlive_a_killed_redis_and_the_store_recovers_unaided(tmp_path):
    structure, others = history("transactions", 5)
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as server, Store(server.url) as store:
        publish(write_graph(imported("transactions", structure[:20]), tmp_path / "first"), store)
        store.write(structure[20:])
        server.kill()
        with pytest.raises(StoreError):
            store.write(others)
        server.start()
        store.write(others)
        final = write_graph(imported("transactions", structure + others), tmp_path / "final")
        assert_store_equals(store, final, IDS)
