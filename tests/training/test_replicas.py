import numpy as np
import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.partition import Partition
from ringfence.graph.partition_source import open_source
from ringfence.graph.partitioning import partition
from tests.fits import KINDS, quick, with_split
from tests.graphs import plain_graph
from tests.ranks import on_ranks
from training.consisgad import ConsisGADConfig, Run
from training.fitting import fit
from training.replicas import replicas


def weights_before_and_after(ranks, parts):
    source = open_source(part := Partition(parts, ranks))
    rows = np.flatnonzero((part.labels >= 0) & (part.array("owners") != 3))[:4097]
    assert len(rows) == 4097
    torch.manual_seed(0)
    with replicas(ranks, source.device) as replicate:
        config = ConsisGADConfig(labelled_batch=4097, fanouts=(2, 2), normal_threshold=0, fraud_threshold=0)
        run = Run(source, rows, part.labels[rows], config, replicate=replicate)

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


def losses_without_chance(ranks, parts):
    """With no noise, every neighbour and fixed norms, nothing depends on how a batch is divided."""
    source = open_source(part := Partition(parts, ranks))
    rows = np.flatnonzero(part.labels >= 0)
    # The default temperature makes masks so sharp that they blow up rounding errors within a few steps.
    config = ConsisGADConfig(
        fanouts=(32,), noise=0, dropout=0, temperature=1, normal_threshold=0, fraud_threshold=0
    )
    torch.manual_seed(0)
    with replicas(ranks, source.device) as replicate:
        run = Run(source, rows, part.labels[rows], config, replicate=replicate)
        run.trainer.detector.eval()
        return [torch.stack(run.step()).tolist() for _ in range(8)]


def test_four_ranks_take_the_steps_that_one_does(tmp_path):
    graph = write_graph(plain_graph(edges=150), tmp_path / "graph")
    assert np.diff(graph.offsets).max() <= 32
    one, four = (
        on_ranks(count, losses_without_chance, partition(graph, count, tmp_path / "parts").path)[0]
        for count in (1, 4)
    )
    assert one[-1][0] < one[0][0]
    np.testing.assert_allclose(four, one, rtol=1e-4)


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
