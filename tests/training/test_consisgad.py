from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges
from ringfence.graph.source import FolderSource
from tests.graphs import plain_graph, transactions_graph
from training.consisgad import ConsisGADConfig, Run, fit_consisgad

QUICK = ConsisGADConfig(steps=8)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(plain_graph(nodes=400), tmp_path_factory.mktemp("plain") / "graph")


def labelled(graph):
    return np.flatnonzero(graph.labels >= 0)


def predict(model, graph, rows):
    return model.predict(FolderSource(graph).subgraph(torch.tensor(rows), model.needs))


def same(first, second):
    return all(map(torch.equal, first.model.state_dict().values(), second.model.state_dict().values()))


def test_it_learns_a_class_that_only_neighbours_show(tmp_path):
    contents, pairs = plain_graph(nodes=800), np.arange(400, dtype=np.int32)
    contents.labels[:400], contents.labels[400:] = contents.values[400:, 0] > 0.8, -1
    edges = Edges(pairs, pairs + 400, np.zeros(400, np.int16))
    graph = write_graph(replace(contents, structure=edges), tmp_path / "graph")
    model = fit_consisgad(FolderSource(graph), pairs[:100], None, ConsisGADConfig(steps=80), seed=0).model
    assert roc_auc_score(graph.labels[100:400], predict(model, graph, pairs[100:])[:, 1]) > 0.9


def test_it_learns_three_classes(tmp_path):
    contents = plain_graph(nodes=400)
    contents.labels[:] = np.nan_to_num(contents.values).argmax(1)
    schema = replace(contents.schema, classes=("a", "b", "c"))
    graph, rows = write_graph(replace(contents, schema=schema), tmp_path / "graph"), np.arange(400)
    fit = fit_consisgad(FolderSource(graph), rows[:200], rows[200:300], ConsisGADConfig(steps=60), seed=0)
    assert np.mean(predict(fit.model, graph, rows[300:]).argmax(1).numpy() == graph.labels[300:]) > 0.75


def test_a_seed_gives_the_same_model_and_leaves_the_global_state_alone(graph):
    before = torch.get_rng_state()
    first, again, other = (
        fit_consisgad(FolderSource(graph), labelled(graph), None, QUICK, seed=seed) for seed in (1, 1, 2)
    )
    assert same(first, again)
    assert not same(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_labels_outside_the_training_rows_change_no_weight(graph):
    train = labelled(graph)[:100]
    source = FolderSource(graph, np.isin(np.arange(len(graph)), train))
    flipped = np.where(np.arange(len(graph)) <= train[-1], graph.labels, 1 - graph.labels.clip(0))
    assert same(*(fit_consisgad(source, train, None, QUICK, seed=0, labels=y) for y in (None, flipped)))


def test_later_transactions_change_no_weight_or_scaler(tmp_path):
    contents, fits = transactions_graph(), []
    later = contents.structure.times > np.median(contents.structure.times)
    for name in ("first", "second"):
        graph = write_graph(contents, tmp_path / name)
        train = np.flatnonzero(~later & (graph.labels >= 0))
        fits.append(fit_consisgad(FolderSource(graph), train, None, QUICK, seed=0))
        contents.values[later] *= 1000
    assert same(*fits)


def test_the_kept_model_is_the_best_on_validation_and_training_stops_soon_after(graph):
    train, val = labelled(graph)[::2], labelled(graph)[1::2]
    labels = graph.labels.copy()
    labels[val] = 1 - labels[val]  # So that learning makes validation worse.
    source, config = FolderSource(graph), ConsisGADConfig(steps=64)
    fit = fit_consisgad(source, train, val, config, seed=0, labels=labels)
    merits = dict(fit.curves["val_merit"])
    assert merits[fit.best_step] == max(merits.values())
    assert fit.best_step < max(merits) < 64


def test_without_validation_every_step_is_run(graph):
    fit = fit_consisgad(FolderSource(graph), labelled(graph), np.empty(0, np.int64), QUICK, seed=0)
    assert fit.best_step == fit.curves["supervised_loss"][-1][0] == QUICK.steps


def test_two_frauds_among_fewer_labels_than_a_batch_train(graph):
    train = np.r_[np.flatnonzero(graph.labels == 1)[:2], np.flatnonzero(graph.labels == 0)[:8]]
    model = fit_consisgad(FolderSource(graph), train, None, ConsisGADConfig(steps=40), seed=0).model
    assert roc_auc_score(graph.labels[train], predict(model, graph, train)[:, 1]) > 0.9


@pytest.mark.parametrize(
    ("label", "message"), [(0, "only class '0'"), (5, "no labels"), (-1, "have no label")]
)
def test_unusable_training_rows_get_a_clear_error(graph, label, message):
    with pytest.raises(InputError, match=message):
        fit_consisgad(FolderSource(graph), np.flatnonzero(graph.labels == label), None, QUICK, seed=0)


def test_a_hub_of_100_000_neighbours_adds_nothing_to_a_step(tmp_path):
    spokes = np.arange(1, 100_001, dtype=np.int32)
    edges = Edges(np.zeros_like(spokes), spokes, np.zeros(len(spokes), np.int16))
    graph = write_graph(replace(plain_graph(nodes=100_001), structure=edges), tmp_path / "graph")
    rows, encoded = labelled(graph)[:50], []
    run = Run(FolderSource(graph), rows, graph.labels[rows], QUICK, unlabelled_rows=np.zeros(1, np.int64))
    run.trainer.detector.node_encoder.register_forward_hook(lambda _, __, out: encoded.append(len(out)))
    run.step()
    assert encoded[0] <= (run.batch + QUICK.unlabelled_batch) * (1 + QUICK.fanouts[0])


@pytest.mark.parametrize(
    ("count", "setting", "read"), [(10, None, False), (100, None, True), (100, False, False)]
)
def test_neighbours_labels_are_read_once_enough_nodes_have_one(graph, count, setting, read):
    rows = np.r_[np.flatnonzero(graph.labels == 1)[:2], np.flatnonzero(graph.labels == 0)[: count - 2]]
    assert (
        Run(FolderSource(graph), rows, graph.labels[rows], ConsisGADConfig(labels=setting)).needs.labels
        == read
    )
