from dataclasses import replace

import numpy as np
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges, Part
from ringfence.graph.schema import NO_LABEL
from ringfence.graph.source import FolderSource
from ringfence.scoring.reasons import explain_nodes
from ringfence.scoring.scorer import score_nodes
from tests.fits import KINDS, quick, with_split
from tests.graphs import plain_graph, transactions_graph
from training.candidates import FEW_LABELS, candidates
from training.fitting import fit


def flipped(contents, part):
    chosen = (contents.splits["s"] == part) & (contents.labels != NO_LABEL)
    return replace(contents, labels=np.where(chosen, 1 - contents.labels, contents.labels))


def rings(nodes=600, size=6):
    """Cliques whose members share a label, which their features say nothing of."""
    rng, rows = np.random.default_rng(0), np.arange(nodes, dtype=np.int32)
    src, dst = np.nonzero(rows[:, None] // size == rows // size)
    edges = Edges(src.astype(np.int32), dst.astype(np.int32), np.zeros(len(src), np.int16))
    labels = (rng.random(nodes // size) < 0.2).repeat(size).astype(np.int16)
    return replace(plain_graph(nodes), structure=edges, labels=labels)


@pytest.mark.parametrize("kind", KINDS)
def test_changing_test_labels_changes_no_evaluated_score(kind, tmp_path):
    contents = with_split(KINDS[kind]())
    before, after = (
        fit(write_graph(each, tmp_path / "graph"), quick("blend"), split="s")
        for each in (contents, flipped(contents, Part.TEST))
    )
    assert before.metrics["test_auroc"] != after.metrics["test_auroc"]
    assert before.model.threshold == after.model.threshold
    for part in ("val", "test"):
        np.testing.assert_array_equal(before.predictions[part].model, after.predictions[part].model)


def test_val_labels_fit_no_tree(tmp_path):
    contents = with_split(plain_graph())
    before, after = (
        fit(write_graph(each, tmp_path / "graph"), quick(), split="s").predictions["val"].learners
        for each in (contents, flipped(contents, Part.VAL))
    )
    np.testing.assert_equal(before, after)


def test_evaluation_gives_the_scorers_scores_for_the_same_visible_labels(tmp_path):
    graph = write_graph(with_split(plain_graph()), tmp_path / "graph")
    result = fit(graph, quick("blend"), split="s")
    test, source = result.predictions["test"], FolderSource(graph, graph.splits["s"] == Part.TRAIN)
    np.testing.assert_allclose(test.model, score_nodes(result.model, source, test.rows), atol=1e-6)


def test_neighbours_labels_are_evidence_and_more_of_them_when_serving_does_no_harm(tmp_path):
    graph = write_graph(with_split(rings()), tmp_path / "graph")
    result = fit(graph, quick(forest={"trees": 20, "rounds": 30}), split="s")
    assert result.metrics["test_auprc"] > 0.9 > 0.5 > result.metrics["test_auprc_without_graph"]
    test = result.predictions["test"]
    flagged = score_nodes(result.model, FolderSource(graph), test.rows)[:, 1] >= result.model.threshold
    assert (flagged == test.labels).mean() > 0.95


def test_random_labels_look_random_out_of_fold(tmp_path):
    labels = np.random.default_rng(1).integers(2, size=600).astype(np.int16)
    graph = write_graph(replace(rings(), labels=labels), tmp_path / "graph")
    assert fit(graph, quick()).metrics["val_auroc"] < 0.65


def test_consisgad_keeps_one_scaling_and_a_seed_gives_one_model(tmp_path):
    graph = write_graph(plain_graph(), tmp_path / "graph")
    models = [fit(graph, quick("consisgad", seed=seed)).model for seed in (0, 0, 1)]
    first, again, other = (score_nodes(model, FolderSource(graph), np.arange(50)) for model in models)
    assert [member.name[:9] for member in models[0].members] == ["ConsisGAD"]
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("frauds", [1, 2])
def test_a_fraud_or_two_in_all_is_enough_to_train(kind, frauds, tmp_path):
    contents = KINDS[kind]()
    labels = np.where(np.arange(len(contents.labels)) < 12, 0, NO_LABEL).astype(np.int16)
    earliest = contents.structure.times.argsort() if kind == "transactions" else np.arange(12)
    labels[earliest[:frauds]] = 1
    graph = write_graph(replace(contents, labels=labels), tmp_path / "graph")
    model = fit(graph, quick("blend")).model
    assert np.isfinite(score_nodes(model, FolderSource(graph), np.arange(100))).all()
    assert 0 < model.threshold < 1


@pytest.mark.parametrize("make", [plain_graph, transactions_graph])
def test_a_graph_with_no_columns_trains_and_explains(make, tmp_path):
    contents = with_split(make())
    bare = replace(
        contents, schema=replace(contents.schema, columns=(), amounts=()), values=contents.values[:, :0]
    )
    graph = write_graph(bare, tmp_path / "graph")
    model = fit(graph, quick("blend"), split="s").model
    assert any(explain_nodes(model, FolderSource(graph), np.arange(50)))


def test_a_graph_with_no_edges_is_scored_by_its_columns(tmp_path):
    graph = write_graph(with_split(plain_graph(edges=0)), tmp_path / "graph")
    assert fit(graph, quick("blend"), split="s").metrics["test_auroc"] > 0.6


def test_a_class_that_the_train_part_lacks_does_not_stop_training(tmp_path):
    contents = with_split(plain_graph())
    labels = contents.labels.copy()
    labels[np.flatnonzero(contents.splits["s"] != Part.TRAIN)[:8]] = 2
    three = replace(contents, schema=replace(contents.schema, classes=("a", "b", "c")), labels=labels)
    result = fit(write_graph(three, tmp_path / "graph"), quick("blend"), split="s")
    assert result.predictions["test"].model.mean(axis=0).argsort().tolist() == [2, 1, 0]
    assert result.metrics["test_accuracy"] > 1 / 3


def test_transactions_report_daily_precision_and_meet_the_alert_rate(tmp_path):
    graph = write_graph(transactions_graph(), tmp_path / "graph")
    metrics = fit(graph, quick(alert_rate=0.1, top_k=1)).metrics
    assert 0.05 < metrics["val_alert_rate"] <= 0.1
    assert metrics["val_daily_top_precision"] > (graph.labels == 1).mean()


def test_with_few_labels_the_first_scaling_gets_a_second_start_unless_it_is_the_only_one(tmp_path):
    graph = write_graph(with_split(plain_graph()), tmp_path / "graph")
    votes = fit(graph, quick("consisgad"), split="s").predictions["val"].learners
    first, second = (votes[f"ConsisGAD, log scaling{suffix}"] for suffix in ("", ", second start"))
    assert not np.allclose(first, second)
    assert len(candidates(graph, quick("consisgad"), FEW_LABELS)) == 2
    assert len(candidates(graph, quick("consisgad", scalings=["log"]), 10)) == 1
