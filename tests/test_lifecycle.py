"""Months in production, in a minute: on Redis, an MLflow server and Prometheus, under constant traffic."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby

import numpy as np
import pytest

from model_registry.promotion import RefusedError, promote
from ringfence.settings import Settings
from service.client import Client, Edge, Label, Node
from tests.deployment.prometheus import Prometheus
from tests.graphs import plain_graph
from tests.model_registry.running import mlflow_server
from tests.servers import free_port, wait_until
from tests.service.running import Deployment, quick_model
from training.config import TrainConfig
from training.run import train

KEY = "secret-key"
CONFIG = TrainConfig(model="consisgad", scalings=("log",), consisgad={"steps": 60, "fanouts": (4,)})
OLD, NEW = [f"n{row}" for row in range(600)], [f"m{row}" for row in range(2000)]


@contextmanager
def traffic(client, ids):
    """Scores and writes until the end, and raises if a request failed. Yields each reply's version."""
    versions, ended, rng = [], threading.Event(), np.random.default_rng(0)

    def send():
        while not ended.wait(0.1):
            reply = client.score(rng.choice(ids, 20).tolist())
            assert all(entry.score is not None for entry in reply.scores)
            client.edges([Edge(*rng.choice(ids, 2).tolist(), "a")])
            versions.append(int(reply.model_version))

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield versions
        finally:
            ended.set()
            sender.result()


def newcomers():
    """Their first feature is on another scale, and their frauds look like the old honest nodes."""
    rng = np.random.default_rng(1)
    fraud = rng.random(len(NEW)) < 0.2
    values = rng.normal(size=(len(NEW), 3)) + np.array([30, 1, 1]) - 2 * fraud[:, None]
    nodes = [
        Node(node, {f"f{at}": value for at, value in enumerate(row)})
        for node, row in zip(NEW, values.tolist(), strict=True)
    ]
    return nodes, list(map(Label, NEW, fraud.tolist()))


def test_drift_is_seen_and_mended_by_retraining_and_no_request_fails(tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    variables = {"MLFLOW_TRACKING_URI": uri, "RINGFENCE_API_KEYS": KEY, "RINGFENCE_DRIFT_WINDOWS": "12s"}
    with ExitStack() as stack:
        stack.enter_context(mlflow_server(tmp_path, port))
        service = stack.enter_context(Deployment(tmp_path, **variables))
        registry, settings = (
            service.registry,
            Settings(home=tmp_path, store=service.redis.url, tracking_uri=uri),
        )
        service.publish(plain_graph(len(OLD), 2000))
        first = promote(train(service.graph, CONFIG, registry=registry).version, settings=settings).version
        stale = registry.shadow(registry.register(quick_model(service.graph)))
        wait_until(lambda: service.http.get("/readyz").is_success)
        prometheus = stack.enter_context(Prometheus(tmp_path, service.url, KEY))
        client, asked = stack.enter_context(Client(service.url, api_key=KEY)), OLD.copy()
        versions = stack.enter_context(traffic(client, asked))

        wait_until(lambda: prometheus.query("ringfence_drift_samples >= 500"))
        assert prometheus.query("ringfence_drift_alarm") == [0, 0]

        nodes, labels = newcomers()
        client.nodes(nodes)
        asked[:] = NEW
        wait_until(lambda: "RingfenceDrift" in prometheus.firing())
        assert prometheus.query('ringfence_feature_psi{feature="f0"} > 0.25')

        client.labels(labels)
        (recall,) = wait_until(lambda: prometheus.query('ringfence_live_recall{days="7"}'))
        assert recall < 0.5

        command = [sys.executable, "-m", "ringfence_cli", "retrain", "--ranks", "2"]
        assert "is the champion" in subprocess.check_output(
            command, env=os.environ | service.variables, text=True
        )
        retrained = registry.champion()
        wait_until(lambda: versions[-1] == retrained)
        wait_until(lambda: prometheus.query('ringfence_retrain_outcome{outcome="promoted"} == 1'))
        prometheus.check_dashboard()

        with pytest.raises(RefusedError, match="It is worse"):
            promote(stale, settings=settings)
        assert registry.rollback() == first
        wait_until(lambda: versions[-1] == first)
        assert [version for version, _ in groupby(versions)] == [first, retrained, first]
        assert not prometheus.query('ringfence_request_seconds_count{route!="/readyz", status!="200"}')
    assert KEY not in service.log.read_text()
