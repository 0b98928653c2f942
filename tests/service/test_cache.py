"""The caches of scores and of records never change an answer."""

import random
import weakref
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.keys import node_key
from ringfence.graph.writes import Erasure, NodeWrite
from ringfence.scoring import scorer
from ringfence.scoring.scorer import score_nodes
from ringfence.store import editor, following
from ringfence.store.backend import STATE
from ringfence.store.cache import RecordCache
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from service import cache, filling, reading
from service.cache import ScoreCache
from service.filling import Filler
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


def readers(store, champion, limit=2**20):
    """Two replicas with a cache, and one with none."""
    reader = partial(Reader, store, SimpleNamespace(get=lambda: champion[0]), NO_MONITOR)
    caches = [RecordCache(store.backend, limit) for _ in range(2)]
    return [*(reader(records=each, scores=ScoreCache(each.follower)) for each in caches), reader()]


def assert_same_scores(reader, plain, ids):
    (got,), (expected,) = reader([ids]), plain([ids])
    assert [entry.score for entry in got.scores] == pytest.approx(
        [e.score for e in expected.scores], abs=1e-6
    )


@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    room=st.sampled_from([500, 2**24]),
    small=st.booleans(),
    limit=st.sampled_from([4_000, 2**20]),
)
def test_writes_promotions_and_publishes_across_replicas_change_no_answer(
    store, redis_url, trained, tmp_path, monkeypatch, seed, room, small, limit
):
    monkeypatch.setattr(cache, "MAX_SCORES", 1_000 if small else 0)
    monkeypatch.setattr(cache, "MAX_CELLS", room)
    (graph, models), rng = trained, random.Random(seed)
    start_afresh(redis_url)
    publish(graph, store)
    champion = [(0, models[seed % 2])]
    *replicas, plain = readers(store, champion, limit)
    structure, others = history(graph.schema.kind, seed, 60)
    for write in rng.sample(structure, 20) + rng.sample(others, 20) + others[:1]:
        store.write([write])
        if rng.random() < 0.05:
            champion[0] = (1, rng.choice(models))
        if rng.random() < 0.05:
            publish(export(store, tmp_path / "exported"), store)
        assert_same_scores(rng.choice(replicas), plain, [*rng.sample(IDS, 40), "unknown"])


@pytest.mark.parametrize("erased", [False, True])
def test_only_the_nodes_near_a_write_are_scored_again(store, trained, monkeypatch, erased):
    graph, models = trained
    publish(graph, store)
    replica, *_ = readers(store, [(1, models[0])])
    scored, real = [], reading.read_subgraphs
    monkeypatch.setattr(
        reading, "read_subgraphs", lambda s, nodes, needs: scored.append(len(nodes)) or real(s, nodes, needs)
    )
    replica([IDS])
    replica([IDS])
    store.write(
        [Erasure(node_key("n50")) if erased else NodeWrite("n50", {graph.schema.columns[0].name: 9.0}, 1)]
    )
    replica([IDS])
    assert scored[0] == len(IDS)
    assert 1 <= sum(scored[1:]) < (30 if erased else 10)


@pytest.mark.parametrize("most_scores", [0, 1_000])
@pytest.mark.parametrize("listed", [-1, 1_000])
def test_an_erasure_reaches_the_caches_whether_or_not_it_lists_its_neighbours(
    store, trained, monkeypatch, most_scores, listed
):
    monkeypatch.setattr(cache, "MAX_SCORES", most_scores)
    monkeypatch.setattr(editor, "MOST_LISTED", listed)
    graph, models = trained
    publish(graph, store)
    replica, _, plain = readers(store, [(1, models[1])])
    for node in IDS[:8]:
        assert_same_scores(replica, plain, IDS)
        store.write([Erasure(node_key(node))])


@pytest.mark.parametrize("most_scores", [0, 1_000])
def test_a_write_that_redis_lost_is_not_served_from_a_cache(
    store, redis_server, trained, monkeypatch, most_scores
):
    monkeypatch.setattr(cache, "MAX_SCORES", most_scores)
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


@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), small=st.booleans())
def test_a_write_and_another_threads_batch_may_come_between_any_two_reads(
    store, redis_url, trained, seed, small
):
    (graph, models), rng = trained, random.Random(seed)
    start_afresh(redis_url)
    publish(graph, store)
    replica, _, plain = readers(store, [(1, models[seed % 2])])
    column, real, times = graph.schema.columns[0].name, store.backend.get, count(1)

    def interrupted(keys):
        assert not replica._records.follower.lock.locked()
        values = real(keys)
        if rng.random() < 0.3:
            store.backend.get = real
            store.write([NodeWrite(n, {column: rng.gauss(0, 9)}, next(times)) for n in rng.sample(IDS, 9)])
            if rng.random() < 0.5:
                replica([rng.sample(IDS, 5)])
            store.backend.get = interrupted
        return values

    with patch.object(cache, "MAX_SCORES", 1_000 if small else 0):
        for _ in range(8):
            with patch.object(store.backend, "get", interrupted):
                replica([rng.sample(IDS, 30)])
            assert_same_scores(replica, plain, IDS[::3])


@pytest.mark.parametrize("emptied", [False, True])
def test_a_filled_cache_spares_every_read_of_a_neighbour(store_url, trained, monkeypatch, emptied):
    monkeypatch.setattr(following, "MOST_BYTES", 0)
    monkeypatch.setattr(filling, "REFILL_SECONDS", 0)
    graph, models = trained
    with Store(store_url) as store:
        publish(graph, store)
        store.write([Erasure(node_key("n99"))])
        records = RecordCache(store.backend, 2**20)
        filler = Filler(store, records, lambda: None)
        filler.look()
        if emptied:
            store.write([NodeWrite("n1", {graph.schema.columns[0].name: 9.0}, 1)])
            filler.look()
        with patch.object(store.backend, "get", wraps=store.backend.get) as get:
            cached = store.read(lambda source: scores_of(models[1], source), records)
        assert [len(call.args[0]) for call in get.call_args_list] == [20]
        assert cached == store.read(lambda source: scores_of(models[1], source))


def scores_of(model, source):
    return score_nodes(model, source, source.locate(IDS[:20])[0]).tolist()


def test_a_large_request_holds_a_chunk_or_two_of_its_subgraph_at_a_time(store, trained, monkeypatch):
    graph, models = trained
    publish(graph, store)
    monkeypatch.setattr(scorer, "CHUNK_VALUES", 1)
    monkeypatch.setattr(scorer, "LEAST_CHUNK", 5)
    seen, held = [], []

    def watched(subgraph):
        seen.append(weakref.ref(subgraph))
        held.append(sum(each() is not None for each in seen))
        return cache.footprints(subgraph)

    monkeypatch.setattr(reading, "footprints", watched)
    readers(store, [(1, models[1])])[0]([IDS])
    assert len(held) > 10
    assert max(held) <= 2
