from dataclasses import replace

import numpy as np
import pytest
import torch

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges
from ringfence.models.grand import Grand
from ringfence.models.propagation import WholeGraph
from tests.graphs import plain_graph
from training.grand import GrandConfig, Trainer, consistency_loss, fit_grand
from training.perturbations import RandomPropagation

NODES, CLASSES = 300, 3
TRAIN, VAL, TEST = np.split(np.arange(NODES), [30, 90])


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Three communities, whose features alone say little."""
    rng, contents = np.random.default_rng(0), plain_graph(NODES, relations=("a",))
    labels = (np.arange(NODES) % CLASSES).astype(np.int16)
    src = rng.integers(NODES, size=2000, dtype=np.int32)
    dst = (src + CLASSES * rng.integers(NODES, size=2000, dtype=np.int32)) % NODES
    contents = replace(
        contents,
        schema=replace(contents.schema, classes=("x", "y", "z")),
        values=(rng.normal(size=(NODES, 3)) + 0.8 * np.eye(3)[labels]).astype(np.float32),
        labels=labels,
        structure=Edges(src, dst, np.zeros(2000, np.int16)),
    )
    return write_graph(contents, tmp_path_factory.mktemp("grand") / "graph")


def whole(graph):
    return WholeGraph.read(graph, graph.needs(()))


def fitted(graph, labels=None, val=VAL, **settings):
    config = GrandConfig(**{"epochs": 40, "learning_rate": 0.05, "input_dropout": 0.1} | settings)
    return fit_grand(whole(graph), graph.labels if labels is None else labels, TRAIN, val, config, seed=0)


def accuracy(graph, fit):
    return np.mean((fit.model.compute(graph).argmax(1) == graph.labels)[TEST])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"perturbation": "dropout"},
        {"perturbation": "dropedge"},
        {"classifier": "gcn", "order": 0},
        {"classifier": "gat", "order": 0},
        {"batch_norm": True, "layers": 3},
        {"samples": 1, "input_dropout": 0, "drop_rate": 0},
    ],
    ids=str,
)
def test_every_variant_learns_from_the_graph_what_the_features_do_not_tell(graph, settings):
    assert accuracy(graph, fitted(graph, **settings)) > accuracy(graph, fitted(graph, order=0)) + 0.2


@pytest.mark.parametrize("batch_norm", [False, True])
def test_projecting_first_gives_the_mean_and_spread_of_the_published_order(graph, batch_norm):
    torch.manual_seed(0)
    config = GrandConfig(samples=64, order=2, width=4, batch_norm=batch_norm)
    trainer = Trainer(whole(graph), graph.labels, TRAIN, VAL, config)
    network, kept = trainer.network, torch.bernoulli(torch.full((NODES, 64, 1), 0.5))
    inputs = trainer.adjacency.mixed_order(kept * trainer.inputs[:, None], 2)
    if batch_norm:
        network.shift.data += 1
        inputs = torch.nn.functional.batch_norm(inputs.mT, None, None, bias=network.shift, training=True).mT
    published = torch.nn.functional.dropout(inputs, 0.5) @ network.weights[0]
    ours = trainer.augmentations() + network.offsets().sum(0)
    assert (ours.mean(1) - published.mean(1)).abs().mean() < 0.2 * published.std(1).mean()
    assert ours.var(1).mean().item() == pytest.approx(published.var(1).mean().item(), rel=0.1)


@pytest.mark.parametrize("block", [2, 3])
def test_after_batch_norm_each_input_is_either_kept_or_dropped(graph, block, monkeypatch):
    monkeypatch.setattr("training.grand.BLOCK", block)
    config = GrandConfig(drop_rate=0, order=2, width=3, input_dropout=0.6, batch_norm=True)
    trainer = Trainer(whole(graph), graph.labels, TRAIN, VAL, config)
    network, propagated = trainer.network, trainer.adjacency.mixed_order(trainer.inputs, 2)
    network.weights[0].data, network.shift.data = torch.eye(3), torch.full((3,), 9.0)
    normalised = torch.nn.functional.batch_norm(propagated, None, None, bias=network.shift, training=True)
    ratios = (trainer.augmentations() + network.offsets().sum(0)) / normalised[:, None]
    kept = ratios > 1
    torch.testing.assert_close(ratios, kept / 0.4, atol=1e-3, rtol=0)
    assert kept.float().mean().item() == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("perturbation", ["dropnode", "dropedge"])
def test_one_draw_loses_the_same_nodes_and_edges_in_every_block_of_columns(graph, perturbation):
    read = whole(graph)
    draw = RandomPropagation(read.adjacency, perturbation, 0.5, 2).draw(3)
    blocks = [draw(block, torch.positive) for block in read.values.split(2, 1)]
    torch.testing.assert_close(torch.cat(blocks, 2), draw(read.values, torch.positive))


def test_the_consistency_loss_is_the_distance_to_the_sharpened_mean():
    predictions = torch.tensor([[[0.5, 0.5], [1.0, 0.0]]])  # The mean, (0.75, 0.25), sharpens to (0.9, 0.1).
    assert consistency_loss(predictions, 0.5).item() == pytest.approx((2 * 0.4**2 + 2 * 0.1**2) / 2)


def test_test_labels_change_nothing(graph):
    flipped = np.where(np.isin(np.arange(NODES), TEST), 0, graph.labels)
    assert fitted(graph, flipped, epochs=5).model.name == fitted(graph, epochs=5).model.name


def test_the_epoch_with_the_least_validation_loss_is_kept(graph):
    fit = fitted(graph, epochs=500, patience=5)
    losses = dict(fit.curves["val_loss"])
    kept = -np.log(fit.model.compute(graph)[VAL, graph.labels[VAL]]).mean()
    assert fit.best_step < len(losses) < 500
    assert kept == pytest.approx(min(losses.values()), abs=1e-5)


def test_without_validation_rows_every_epoch_is_run(graph):
    fit = fitted(graph, val=None, epochs=7)
    assert fit.best_step == len(fit.curves["train_loss"]) == 7
    assert "val_loss" not in fit.curves


def test_a_saved_model_scores_the_same(graph, tmp_path):
    model = fitted(graph, epochs=3, batch_norm=True, classifier="gat").model
    model.save(tmp_path)
    np.testing.assert_array_equal(Grand.load(tmp_path).compute(graph), model.compute(graph))


@pytest.mark.parametrize(
    "settings", [{"drop_rate": 1}, {"samples": 0}, {"temperature": 0}, {"order": -1}], ids=str
)
def test_a_setting_out_of_range_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        GrandConfig(**settings)
