"""The service on its embedded store, with a full disk, and told to stop."""

import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ringfence.store.store import Store
from tests.faults.disks import full_disk
from tests.faults.payments import CONTENTS, Payments
from tests.servers import wait_until
from tests.service.running import Deployment, read_metrics


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    variables = {
        "RINGFENCE_STORE": f"sqlite:///{folder / 'store.db'}",
        "RINGFENCE_AUDIT": str(folder / "audit"),
    }
    with Deployment(folder, **variables) as deployment:
        yield deployment.launch(CONTENTS)


def test_with_a_full_disk_it_scores_and_refuses_writes(service):
    with Payments(service) as traffic, full_disk(service.process.pid):
        traffic.await_refusal("disk")
        assert traffic.can_score()
        wait_until(lambda: read_metrics(service)[("ringfence_audit_dropped_total",)])


def test_sigterm_lets_the_requests_in_flight_finish(service):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", service.port))

    row = {"id": "last", "time": "2025-01-01"}
    started = "ringfence_batch_requests_count", "write"
    before = read_metrics(service)[started]
    with ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(service.folder / "store.db", timeout=60)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            reply = pool.submit(service.client.transactions, [row])
            wait_until(lambda: read_metrics(service)[started] > before)
            service.process.terminate()
            wait_until(refuses_connections)
            assert not reply.done()
        assert reply.result().scores[0].error is None
    assert service.process.wait(60) == 0
    assert '"node_id":"last"' in (service.folder / "audit").read_text()
    with Store(service.store_url) as store:
        assert store.read(lambda source: source.locate(["last"])[1]).all()
