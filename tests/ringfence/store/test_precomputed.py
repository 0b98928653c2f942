import os
import time
from dataclasses import replace

import numpy as np
import pytest

from ringfence.errors import MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.folder import MANIFEST
from ringfence.graph.keys import node_key
from ringfence.graph.source import FolderSource
from ringfence.graph.writes import EdgeWrite, Erasure, TransferWrite
from ringfence.scoring.live import score_ids, submit
from ringfence.scoring.scorer import score_nodes
from ringfence.store import precomputed
from ringfence.store.crowning import crowning
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.fits import quick, with_split
from tests.graphs import plain_graph, transfers_graph
from training.fitting import fit

IDS = [f"n{row}" for row in range(200)]


def grand(graph):
    return fit(graph, quick("grand", grand={"epochs": 20}), split="s").model


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(with_split(plain_graph()), tmp_path_factory.mktemp("snapshots") / "graph")


@pytest.fixture(scope="module")
def model(graph):
    return grand(graph)


@pytest.fixture
def store(store_url):
    with Store(store_url) as opened:
        yield opened


def crown(store, model):
    with crowning(store, model.needs):
        pass


def assert_served_as_offline(store, model, graph, ids=IDS):
    source = FolderSource(graph)
    nodes, found = source.locate(ids)
    served = score_ids(store, model, ids)
    assert served.found.tolist() == found.tolist()
    np.testing.assert_allclose(served.probabilities, score_nodes(model, source, nodes), atol=1e-5)


def test_a_model_is_refused_until_a_promotion_has_had_it_score_the_snapshot(store, graph, model):
    publish(graph, store)
    with pytest.raises(MismatchError, match="ringfence promote"):
        store.check(model.needs)
    with pytest.raises(MismatchError, match="ringfence promote"):
        score_ids(store, model, IDS)
    crown(store, model)
    store.check(model.needs)
    assert_served_as_offline(store, model, graph)


def test_every_publish_has_the_champion_score_the_snapshot_until_another_is_crowned(
    store, graph, model, tmp_path
):
    crown(store, model)
    for published in (graph, write_graph(plain_graph(seed=1), tmp_path / "other")):
        publish(published, store)
        assert_served_as_offline(store, model, published)
    with crowning(store, graph.needs((4,))):
        assert precomputed.champion(store.backend).name == model.needs.snapshot.name
    assert precomputed.champion(store.backend) is None


def test_a_newer_node_has_no_score_until_the_graph_is_exported_and_published(store, graph, model, tmp_path):
    crown(store, model)
    publish(graph, store)
    store.write([EdgeWrite("n1", "new", "a")])
    assert_served_as_offline(store, model, graph, ["n1", "new", "n2"])
    exported = export(store, tmp_path / "exported")
    publish(exported, store)
    assert score_ids(store, model, ["new"]).found.all()
    assert_served_as_offline(store, model, exported, ["n1", "new", "n2"])


def test_an_erased_node_is_not_scored_and_leaves_no_trace_in_the_next_scores(store, graph, model, tmp_path):
    crown(store, model)
    publish(graph, store)
    store.write([Erasure(node_key("n0"))])
    assert not score_ids(store, model, ["n0"]).found.any()
    publish(graph, store)  # This folder still has the node.
    assert_served_as_offline(store, model, export(store, tmp_path / "exported"))


def test_the_age_is_that_of_the_folder(store, model, tmp_path):
    graph = write_graph(plain_graph(), tmp_path / "graph")
    os.utime(graph.path / MANIFEST, (time.time() - 86_400,) * 2)
    publish(graph, store)
    crown(store, model)
    assert store.read(lambda source: source.snapshot_age(model.needs)) == pytest.approx(86_400, abs=3600)


def test_transfers_are_served_only_if_they_are_untimed(store, tmp_path):
    timed = with_split(transfers_graph())
    untimed = replace(
        timed,
        schema=replace(timed.schema, timed=False),
        structure=replace(timed.structure, times=0 * timed.structure.times),
    )
    graph = write_graph(untimed, tmp_path / "untimed")
    model = grand(graph)
    publish(graph, store)
    crown(store, model)
    (((known, new), _),) = submit(store, model, 1, [[TransferWrite("n1", "new", 0, 1, {"amount": 5.0})]])
    assert known[1] is not None
    assert new == ("new", None)

    publish(write_graph(timed, tmp_path / "timed"), store, discard_writes=True)
    with pytest.raises(MismatchError, match="would read the future"):
        crown(store, model)
