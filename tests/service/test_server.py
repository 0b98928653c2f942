"""Several workers, behind keys."""

import os
import signal
import subprocess

import pytest

from service.client import Client, Node, ServiceError
from tests.graphs import plain_graph
from tests.servers import wait_until
from tests.service.running import Deployment, read_metrics


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    keys = "both, read:reader,write:writer"
    with Deployment(
        tmp_path_factory.mktemp("fleet"), "--workers", "2", RINGFENCE_API_KEYS=keys
    ) as deployment:
        deployment.launch(plain_graph())
        wait_until(lambda: deployment.log.read_text().count("Serving version") == 2)
        yield deployment


def status_of(call, *arguments):
    try:
        call(*arguments)
    except ServiceError as error:
        return error.status
    return 200


@pytest.mark.parametrize(
    ("key", "read", "write"),
    [("both", 200, 200), ("reader", 200, 403), ("writer", 403, 200), ("bot", 401, 401), (None, 401, 401)],
)
def test_a_key_has_its_own_rights_and_no_others(fleet, key, read, write):
    with Client(fleet.url, api_key=key) as client:
        assert [status_of(client.score, ["n0"]), status_of(client.model)] == [read] * 2
        assert [status_of(client.nodes, [Node("new")]), status_of(client.erase, "old")] == [write] * 2


def test_probes_and_docs_need_no_key_but_metrics_do(fleet):
    statuses = [fleet.http.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/metrics")]
    assert statuses == [200, 200, 200, 401]


def test_metrics_keep_their_totals_when_every_worker_is_killed_and_replaced(fleet):
    def score_on_new_connections():
        for _ in range(10):
            with Client(fleet.url, api_key="reader") as client:
                client.score(["nobody", "no one"])

    requests = "ringfence_request_seconds_count", "/score", "200"
    before = read_metrics(fleet, "reader")
    score_on_new_connections()
    children = subprocess.check_output(["pgrep", "-P", str(fleet.process.pid), "-f", "spawn_main"]).split()
    assert len(children) == 2
    for worker in children:
        os.kill(int(worker), signal.SIGKILL)
    wait_until(lambda: fleet.log.read_text().count("Serving version") == 4)
    score_on_new_connections()
    for after in (read_metrics(fleet, "reader") for _ in range(4)):
        assert after[requests] - before.get(requests, 0) == 20
        assert after["ringfence_scores_total", "unknown"] == 40
        assert after[("ringfence_model_version",)] == 1


def test_no_request_adds_a_series_of_its_own(fleet):
    for name in ("private-one", "private-two"):
        fleet.http.get(f"/{name}")
        fleet.http.delete(f"/nodes/{name}")
    series = read_metrics(fleet, "reader")
    assert series["ringfence_request_seconds_count", "/nodes/{id}", "401"] >= 2
    assert "private" not in str(series)
