import numpy as np
import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.partition import Partition
from ringfence.graph.partition_source import open_source
from ringfence.graph.partitioning import partition
from tests.fits import KINDS, quick, with_split
from tests.graphs import dated_accounts, plain_graph, transactions_graph, transfers_graph
from tests.ranks import on_ranks
from training.checkpoints import Checkpoint
from training.consisgad import ConsisGADConfig, Run
from training.fitting import fit
from training.replicas import replicas_on


def weights_before_and_after(ranks, parts):
    source = open_source(part := Partition(parts, ranks))
    rows = np.flatnonzero((part.labels >= 0) & (part.array("owners") != 3))[:4097]
    assert len(rows) == 4097
    torch.manual_seed(0)
    with replicas_on(ranks, source.device) as replicas:
        config = ConsisGADConfig(labelled_batch=4097, fanouts=(2, 2), normal_threshold=0, fraud_threshold=0)
        run = Run(source, rows, part.labels[rows], config, replicas=replicas)

        def weights():
            modules = (run.trainer.detector, run.trainer.average, run.trainer.augmenter)
            return [np.concatenate([t.flatten() for t in each.state_dict().values()]) for each in modules]

        before = weights()
        run.step(3)
        return before, weights()


def test_4097_seeds_on_4_ranks_one_with_no_labelled_node_end_with_equal_weights(tmp_path):
    parts = partition(write_graph(plain_graph(9000, 20_000), tmp_path / "graph"), 4, tmp_path / "parts").path
    (before, after), *others = on_ranks(4, weights_before_and_after, parts)
    assert not any(map(np.array_equal, before, after))
    for _, theirs in others:
        np.testing.assert_equal(theirs, after)


# With noise, dropout and batch norms on. 37 and 22 rows do not divide among four ranks.
STEPS = {
    "one hop": (plain_graph, {}),
    "three hops": (plain_graph, {"fanouts": (3, 2, 2), "hidden": 8, "hidden_dropout": 0.2}),
    "repeats left in": (lambda: plain_graph(9000, 30_000, ("a",)), {"fanouts": (2, 2)}),
    "ranks with no neighbour": (lambda: plain_graph(edges=4), {"fanouts": (2, 2)}),
    "no edges": (lambda: plain_graph(edges=0), {"fanouts": (2, 2)}),
    "fewer rows than ranks": (plain_graph, {"labelled_batch": 3, "unlabelled_batch": 0}),
    "exact labels": (plain_graph, {"exact_labels": True}),
    "transfers": (transfers_graph, {"fanouts": (3, 2)}),
    "dated accounts": (dated_accounts, {"fanouts": (3, 2)}),
    "transactions": (transactions_graph, {"fanouts": (3, 2)}),
} | {
    name: (plain_graph, {"augmentation": name})
    for name in ("drophidden", "dropedge", "dropinput", "dropnode")
}


def start(graph, replicas, **settings):
    # The default temperature makes masks so sharp that they blow up rounding errors within a few steps.
    usual = {"labelled_batch": 37, "unlabelled_batch": 22, "fanouts": (4,), "width": 8, "temperature": 1}
    config = ConsisGADConfig(normal_threshold=0, fraud_threshold=0, **usual | settings)
    rows = np.flatnonzero(graph.labels >= 0)
    torch.manual_seed(0)
    return Run(open_source(graph, as_labelled=True), rows, graph.labels[rows], config, replicas=replicas)


def four_steps(graph, settings, replicas=None):
    """The losses, and the last gradients and norm statistics. Adam's steps would hide a gradient's scale."""
    run = start(graph, replicas, **settings)
    losses, detector = torch.stack(list(run.feed(4))), run.trainer.detector
    gradients = [each.grad for each in detector.parameters() if each.grad is not None]
    return [each.numpy() for each in (losses, *gradients, *detector.layers.buffers())]


def steps_of_each_case(ranks, folder):
    with replicas_on(ranks, torch.device("cpu")) as replicas:
        return {
            name: four_steps(Partition(folder / f"{name}.parts", ranks), settings, replicas)
            for name, (_, settings) in STEPS.items()
        }


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    graphs = {name: write_graph(make(), folder / name) for name, (make, _) in STEPS.items()}
    for name, graph in graphs.items():
        partition(graph, 4, folder / f"{name}.parts")
    return graphs, on_ranks(4, steps_of_each_case, folder)


@pytest.mark.parametrize("name", STEPS)
def test_four_ranks_take_the_steps_that_one_process_does(steps, name):
    graphs, (first, *others) = steps
    for theirs, alone in zip(first[name], four_steps(graphs[name], STEPS[name][1]), strict=True):
        np.testing.assert_allclose(theirs, alone, rtol=1e-3, atol=1e-5)
    for other in others:
        np.testing.assert_equal(other[name], first[name])


def unbroken_and_resumed(ranks, parts, file):
    with replicas_on(ranks, torch.device("cpu")) as replicas:
        unbroken, checkpoint = start(Partition(parts, ranks), replicas), Checkpoint(file, ranks)
        unbroken.step(3)
        checkpoint.save(unbroken.state, {})
        unbroken.step(3)
        resumed = start(Partition(parts, ranks), replicas)
        checkpoint.restore(resumed.state)
        resumed.step(3)
    return [[each.numpy() for each in run.trainer.current] for run in (unbroken, resumed)]


def test_three_ranks_resume_to_the_last_bit(tmp_path):
    """Three, since a sum of two is the same in any order."""
    parts = partition(write_graph(plain_graph(), tmp_path / "graph"), 3, tmp_path / "parts").path
    for unbroken, resumed in on_ranks(3, unbroken_and_resumed, parts, tmp_path / "checkpoint"):
        np.testing.assert_equal(resumed, unbroken)


def blend_votes(graph, split):
    result = fit(graph, quick("blend"), split=split)
    return result.predictions["val"].learners, result.metrics


def votes_of_each_kind(ranks, folder, splits):
    return {kind: blend_votes(Partition(folder / f"{kind}.parts", ranks), splits[kind]) for kind in KINDS}


@pytest.fixture(scope="module")
def blends(tmp_path_factory):
    folder, splits = tmp_path_factory.mktemp("graphs"), {"graph": "s", "transfers": None, "transactions": "s"}
    graphs = {kind: write_graph(with_split(make()), folder / kind) for kind, make in KINDS.items()}
    for kind, graph in graphs.items():
        partition(graph, 2, folder / f"{kind}.parts")
    alone = {kind: blend_votes(graph, splits[kind]) for kind, graph in graphs.items()}
    return alone, on_ranks(2, votes_of_each_kind, folder, splits)


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_agree_on_the_blend_and_grow_the_forests_that_one_process_does(blends, kind):
    alone, (first, second) = blends
    np.testing.assert_equal(first[kind], second[kind])
    forests = [name for name in alone[kind][0] if "ConsisGAD" not in name]
    assert 0 < len(forests) < len(first[kind][0])
    for name in forests:
        np.testing.assert_array_equal(first[kind][0][name], alone[kind][0][name], err_msg=name)
