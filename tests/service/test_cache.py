"""The cache never changes an answer."""

import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.writes import NodeWrite
from ringfence.store.backend import STATE
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from service import cache, reading
from service.cache import ScoreCache
from service.reading import Reader
from tests.fits import KINDS, quick
from tests.ringfence.store.histories import IDS, history
from tests.servers import start_afresh
from training.fitting import fit

NO_MONITOR = SimpleNamespace(scored=lambda *_: None)


@pytest.fixture(scope="module", params=["graph", "transfers"])
def trained(request, tmp_path_factory):
    """A graph, and networks of one and two hops, whose scores move with any change to what they read."""
    graph = write_graph(KINDS[request.param](100, 150), tmp_path_factory.mktemp("cache") / "graph")
    networks = ({"steps": 3, "fanouts": fanouts, "labels": True} for fanouts in [(4,), (3, 2)])
    return graph, [fit(graph, quick("consisgad", consisgad=network)).model for network in networks]


@pytest.fixture
def store(redis_url):
    with Store(redis_url) as opened:
        yield opened


def readers(store, champion):
    """Two replicas with a cache, and one with none."""
    caches = ScoreCache(store.backend), ScoreCache(store.backend), None
    return [
        Reader(store, SimpleNamespace(get=lambda: champion[0]), NO_MONITOR, cache=each) for each in caches
    ]


def assert_same_scores(reader, plain, ids):
    (got,), (expected,) = reader([ids]), plain([ids])
    assert [entry.score for entry in got.scores] == pytest.approx(
        [e.score for e in expected.scores], abs=1e-6
    )


@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), room=st.sampled_from([500, 2**24]))
def test_writes_promotions_and_publishes_across_replicas_change_no_answer(
    store, redis_url, trained, tmp_path, monkeypatch, seed, room
):
    monkeypatch.setattr(cache, "MAX_CELLS", room)
    (graph, models), rng = trained, random.Random(seed)
    start_afresh(redis_url)
    publish(graph, store)
    champion = [(0, models[seed % 2])]
    *replicas, plain = readers(store, champion)
    structure, others = history(graph.schema.kind, seed, 60)
    for write in rng.sample(structure, 20) + rng.sample(others, 20) + others[:1]:
        store.write([write])
        if rng.random() < 0.05:
            champion[0] = (1, rng.choice(models))
        if rng.random() < 0.05:
            publish(export(store, tmp_path / "exported"), store)
        assert_same_scores(rng.choice(replicas), plain, [*rng.sample(IDS, 40), "unknown"])


def test_only_the_nodes_near_a_write_are_scored_again(store, trained, monkeypatch):
    graph, models = trained
    publish(graph, store)
    replica, *_ = readers(store, [(1, models[0])])
    scored, real = [], reading.subgraphs
    monkeypatch.setattr(
        reading, "subgraphs", lambda s, nodes, needs: scored.append(len(nodes)) or real(s, nodes, needs)
    )
    replica([IDS])
    replica([IDS])
    store.write([NodeWrite("n50", {graph.schema.columns[0].name: 9.0}, 1)])
    replica([IDS])
    assert scored[0] == len(IDS)
    assert 1 <= sum(scored[1:]) < 10


def test_a_write_that_redis_lost_is_not_served_from_the_cache(store, redis_server, trained):
    graph, models = trained
    publish(graph, store)
    replica, _, plain = readers(store, [(1, models[0])])
    column = graph.schema.columns[0].name
    backup = {key: redis_server.client.get(key) for key in redis_server.client.scan_iter()}
    assert STATE in backup
    store.write([NodeWrite("n5", {column: 9.0}, 1)])
    replica([IDS])
    redis_server.client.flushall()
    redis_server.client.mset(backup)
    store.write([NodeWrite("n80", {column: 9.0}, 1)])
    assert_same_scores(replica, plain, IDS)
