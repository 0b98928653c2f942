"""One service, taken through promotions, publishes and outages."""

import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

import pytest
from mlflow import MlflowClient

from ringfence.graph.build import write_graph
from service.client import Node, ServiceError
from service.handlers import EXPLAIN, MOST_QUICK_IDS, SCORE, SCORE_BULK
from service.messages import MAX_ITEMS
from tests.graphs import plain_graph, transfers_graph
from tests.servers import wait_until
from tests.service.running import Deployment, offline_scores, quick_model

IDS = [f"n{row}" for row in range(0, 200, 5)]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The service starts with nothing to serve, and what it said then is kept."""
    with Deployment(tmp_path_factory.mktemp("champion")) as deployment:
        deployment.at_first = [deployment.http.get(path) for path in ("/healthz", "/readyz")]
        yield deployment.launch(plain_graph())


@pytest.fixture
def service(started):
    started.publish(plain_graph())
    started.await_version(started.registry.promote(1))
    return started


@contextmanager
def stalled(redis):
    redis.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        redis.process.send_signal(signal.SIGCONT)


def move_alias(service, version):
    """As MLflow's own UI does, with none of Ringfence's checks."""
    uri = f"sqlite:///{service.folder / 'mlflow.db'}"
    MlflowClient(uri, uri).set_registered_model_alias("ringfence", "champion", version)


def test_a_service_with_no_model_is_alive_and_says_what_to_run(started):
    alive, ready = started.at_first
    assert (alive.status_code, ready.status_code) == (200, 503)
    assert "ringfence promote" in ready.json()["detail"]


def test_every_reply_comes_from_one_model_and_one_graph_while_both_are_switched(service):
    old_graph, stop, replies = service.graph, Event(), []
    models = {1: service.registry.load(1)[1]}
    version = service.registry.register(newer := quick_model(old_graph, seed=1))
    models[version] = newer

    def ask():
        while not stop.is_set():
            replies.append(service.client.score(IDS))

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(ask) for _ in range(2)]
        try:
            wait_until(lambda: replies)
            service.registry.promote(version)
            generation = service.publish(plain_graph(seed=1), "second")
            service.await_version(version)
        finally:
            stop.set()
    assert [asker.exception() for asker in askers] == [None, None]
    assert service.client.model().generation == generation.name
    replies.append(service.client.score(IDS))

    allowed = {v: [offline_scores(m, g, IDS) for g in (old_graph, service.graph)] for v, m in models.items()}
    seen = [(int(reply.model_version), [entry.score for entry in reply.scores]) for reply in replies]
    assert all(any(scores == pytest.approx(each, abs=1e-5) for each in allowed[v]) for v, scores in seen)
    assert seen[0] == (1, pytest.approx(allowed[1][0], abs=1e-5))
    assert seen[-1] == (version, pytest.approx(allowed[version][1], abs=1e-5))


def test_a_model_that_does_not_load_never_replaces_one_that_works(service):
    whole = set(service.folder.rglob("model.json"))
    version = service.registry.register(service.model)
    (manifest,) = set(service.folder.rglob("model.json")) - whole
    manifest.write_text("{")
    move_alias(service, version)
    service.await_log(f"Version {version} does not load")
    assert service.client.score(["n0"]).model_version == "1"
    wait_until(lambda: "ringfence_champion_serving 0.0" in service.http.get("/metrics").text)


def test_a_model_that_does_not_fit_waits_for_its_graph(service):
    other = plain_graph(relations=("a", "b", "c"))
    version = service.registry.register(quick_model(write_graph(other, service.folder / "other")))
    move_alias(service, version)
    service.await_log("relation 'c'")
    assert service.client.score(["n0"]).model_version == "1"
    service.publish(other)
    service.await_version(version)


def test_a_graph_that_lacks_what_the_model_needs_gets_no_guessed_score(service):
    service.publish(plain_graph(relations=("a",)))
    for response in (service.http.post("/score", json={"node_ids": ["n0"]}), service.http.get("/readyz")):
        assert response.status_code == 503
        assert "relation 'b'" in response.json()["detail"]


def test_with_many_classes_a_score_names_its_class_and_flags_nothing(service):
    contents = plain_graph()
    labels = (contents.values[:, :2] > 0).sum(1).astype("int16")
    service.publish(replace(contents, schema=replace(contents.schema, classes=tuple("xyz")), labels=labels))
    service.await_version(service.registry.promote(service.registry.register(quick_model(service.graph))))
    scores = service.client.score(IDS).scores
    assert {(entry.class_, entry.flagged) for entry in scores} == {(name, None) for name in "xyz"}


def test_a_transfer_scores_both_its_accounts_even_one_never_seen(service):
    service.launch(transfers_graph()).await_version(service.version)
    reply = service.client.transactions([{"src": "n0", "dst": "fresh", "time": "2025-01-01", "amount": 5}])
    assert [entry.node_id for entry in reply.scores] == ["n0", "fresh"]
    later = [entry.score for entry in service.client.score(["n0", "fresh"]).scores]
    assert None not in later
    assert [entry.score for entry in reply.scores] == pytest.approx(later, abs=1e-5)


def test_a_store_that_is_down_gives_503_and_keeps_what_it_acknowledged(service):
    service.client.nodes([Node("kept")])
    service.redis.kill()
    try:
        for call in (lambda: service.client.score(["n0"]), lambda: service.client.nodes([Node("lost")])):
            with pytest.raises(ServiceError, match="Redis") as refusal:
                call()
            assert refusal.value.status == 503
        assert [service.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    finally:
        service.redis.start()
    assert [entry.error is None for entry in service.client.score(["kept", "lost"]).scores] == [True, False]


@contextmanager
def flooded(service, body, limits):
    """Yields a pool, the requests and the first refusal, once a stalled store has let their queue fill."""
    running = max(1, limits.batch // len(body["node_ids"]))  # At most.
    count = running + limits.waiting // len(body["node_ids"]) + 1
    with ThreadPoolExecutor(count + 1) as pool, stalled(service.redis):
        sent = [pool.submit(service.http.post, "/score", json=body) for _ in range(count)]
        yield pool, sent, next(as_completed(sent)).result()


def test_a_stalled_store_stalls_no_probe_and_a_full_queue_refuses_at_once(service):
    with flooded(service, {"node_ids": ["n0"] * MOST_QUICK_IDS}, SCORE) as (_, sent, refused):
        assert service.http.get("/healthz").status_code == 200
        assert sum(request.done() for request in sent) <= 4
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert "queue is full" in refused.json()["detail"]
    assert sum(request.result().is_success for request in sent) >= len(sent) - 4


@pytest.mark.parametrize(
    ("body", "limits"),
    [({"node_ids": list(range(MAX_ITEMS))}, SCORE_BULK), ({"node_ids": IDS[:25], "explain": True}, EXPLAIN)],
)
def test_a_small_request_overtakes_a_full_queue_of_large_or_explained_ones(service, body, limits):
    def ask():
        return service.client.score(["n0"]).scores[0].error, all(request.done() for request in sent)

    with flooded(service, body, limits) as (pool, sent, _):
        small = pool.submit(ask)
    assert small.result() == (None, False)
