import numpy as np
import pytest
from msgspec.structs import replace

from ringfence.errors import ConflictError
from ringfence.graph.build import write_graph
from ringfence.graph.history import context_names
from ringfence.graph.keys import link_key, node_key
from ringfence.graph.schema import DAY
from ringfence.graph.source import FolderSource
from ringfence.graph.writes import Erasure, LabelWrite, TransactionWrite, TransferWrite
from ringfence.scoring.live import Outcome, score_ids, submit
from ringfence.scoring.scorer import score_nodes
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.graphs import START, transactions_graph, transfers_graph
from tests.subgraphs import assert_store_equals, seen
from training.config import TrainConfig
from training.fitting import fit

QUICK = TrainConfig(model="forest", forest={"trees": 5, "rounds": 5})


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(transactions_graph(), tmp_path_factory.mktemp("live") / "graph")


@pytest.fixture(scope="module")
def model(graph):
    return fit(graph, QUICK).model


@pytest.fixture
def store(store_url, graph):
    with Store(store_url) as opened:
        publish(graph, opened)
        yield opened


def payment(name, day=61, card="0"):
    return TransactionWrite(name, START + day * DAY, {"amount": 2.0}, {"card": link_key("card", card)})


def context(store, name):
    values = store.read(lambda source: seen(source, [name]))["context"][0]
    return dict(zip(context_names(store.generation().schema), values, strict=True))


def test_first_decisions_equal_the_offline_scores(store, model, tmp_path):
    requests = [[payment(f"t{day}", day)] for day in range(61, 70)] + [[payment("u", 70, "new")]]
    verdicts = [verdict for request in submit(store, model, 1, requests) for verdict in request.decisions]
    source = FolderSource(export(store, tmp_path / "all"))
    offline = score_nodes(model, source, source.locate([name for name, _ in verdicts])[0])[:, 1]
    np.testing.assert_allclose([decision.score for _, decision in verdicts], offline, atol=1e-6)


def test_a_retry_gets_the_first_decision_even_after_a_new_model_and_a_republish(store, model, tmp_path):
    first = submit(store, model, 1, [[payment("t")]])
    store.write([payment("late", 60)])
    assert submit(store, model, 2, [[payment("t")]]) == first
    publish(export(store, tmp_path / "exported"), store)
    assert submit(store, model, 2, [[payment("t")]]) == first


@pytest.mark.parametrize("change", [{"time": START}, {"values": {}}, {"links": {}}, {"label": "1"}])
def test_the_same_id_with_another_body_fails_its_own_request_whole(store, model, change):
    requests = [
        [payment("t")],
        [payment("never"), replace(payment("t"), **change)],
        [payment("twin"), replace(payment("twin"), **change)],
        [payment("fine")],
    ]
    outcomes = submit(store, model, 1, requests)
    assert [type(outcome) for outcome in outcomes] == [Outcome, ConflictError, ConflictError, Outcome]
    assert score_ids(store, model, ["t", "never", "twin", "fine"]).found.tolist() == [
        True,
        False,
        False,
        True,
    ]


def test_a_rehearsal_gives_the_same_decision_and_stores_nothing(store, model):
    before = store.state()
    rehearsed = submit(store, model, 1, [[payment("other", 60)], [payment("t")]], write=False)
    assert store.state() == before
    assert rehearsed[1:] == submit(store, model, 1, [[payment("t")]])


def test_an_erased_transaction_is_not_scored_again(store, model):
    store.write([payment("t"), Erasure(node_key("t"))])
    assert submit(store, model, 1, [[payment("t")]]) == [([("t", None)], ["t"])]


def test_a_chargeback_with_no_time_counts_for_every_transaction_that_arrives_after_it(store):
    store.write([payment("stolen", 61, "x"), payment("before", 70, "x")])
    store.write([LabelWrite("stolen", "1", START + 900 * DAY, None), payment("after", 71, "x")])
    assert [context(store, name)["card: known frauds in 30d"] for name in ("before", "after")] == [0, 1]
    store.write([LabelWrite("stolen", None, START + 901 * DAY, None)])
    assert context(store, "after")["card: known frauds in 30d"] == 0


def test_reporting_known_frauds_again_changes_nothing(store, graph, tmp_path):
    frauds = graph.ids.filter(graph.labels == 1).to_pylist()
    store.write([LabelWrite(name, "1", START + 900 * DAY, None) for name in frauds])
    assert_store_equals(store, graph)
    publish(export(store, tmp_path / "exported"), store)
    assert_store_equals(store, graph)


def test_a_label_that_an_erasure_or_a_newer_one_overrules_is_named(store):
    store.write([LabelWrite("n1", "1", 20, 20), Erasure(node_key("n2"))])
    labels = [
        LabelWrite(name, label, 10, 10)
        for name, label in [("n1", "1"), ("n1", "0"), ("n2", "1"), ("n3", "1")]
    ]
    assert submit(store, None, 0, [labels]) == [([], ["n1", "n2"])]


def test_a_transfer_scores_both_accounts_even_if_new(store, tmp_path):
    graph = write_graph(transfers_graph(), tmp_path / "transfers")
    publish(graph, store)
    model = fit(graph, QUICK).model
    ((verdicts, _),) = submit(store, model, 1, [[TransferWrite("new", "n0", START, 1, {"amount": 9.0})]])
    assert [name for name, _ in verdicts] == ["new", "n0"]
    now = score_ids(store, model, ["new", "n0"]).probabilities[:, 1]
    assert [decision.score for _, decision in verdicts] == now.tolist()
