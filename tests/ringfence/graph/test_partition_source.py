import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.partition import Partition
from ringfence.graph.partition_source import open_source
from ringfence.graph.partitioning import partition
from tests.graphs import dated_accounts, plain_graph, transactions_graph, transfers_graph
from tests.ranks import on_ranks
from tests.subgraphs import assert_same, seen

RANKS = 3

GRAPHS = {
    "graph": plain_graph,
    "no edges": lambda: plain_graph(edges=0),
    "transfers": transfers_graph,
    "dated accounts": dated_accounts,
    "transactions": transactions_graph,
    "no label delay": lambda: transactions_graph(delay=None),
}


def views(graph, rank):
    """Ranks ask for different nodes, and different numbers of them."""
    rng = np.random.default_rng(0)
    source = open_source(graph, rng.random(len(graph)) < 0.7, as_labelled=True)
    ids = graph.ids.to_pylist()
    everything = graph.needs((3, 2))
    narrow = replace(everything, columns=everything.columns[::-2], relations=everything.relations[1:])
    drawn = source.subgraph(torch.arange(10 + rank), narrow, torch.Generator().manual_seed(rank))
    ends = drawn.paths(2)
    return {
        "many": seen(source, ids[rank :: rank + 1]),
        "one": seen(source, ids[:1]),  # Some ranks are asked nothing.
        "random": {
            "nodes": drawn.levels[2].nodes[ends.index[ends.mask]].numpy(),
            "values": drawn.levels[2].values[ends.index[ends.mask]].numpy(),
        },
    }


def from_own_part(ranks, folder):
    found = {}
    for name in GRAPHS:
        own = folder / f"{name} on {ranks.rank}"
        others = [f"part-{rank}.*" for rank in range(ranks.count) if rank != ranks.rank]
        shutil.copytree(folder / f"{name}.parts", own, ignore=shutil.ignore_patterns(*others))
        found[name] = views(Partition(own, ranks), ranks.rank)
    return found


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    graphs = {name: write_graph(make(), folder / name) for name, make in GRAPHS.items()}
    for name, graph in graphs.items():
        partition(graph, RANKS, folder / f"{name}.parts")
    return graphs, on_ranks(RANKS, from_own_part, folder)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_distributed_sample_equals_the_single_process_one(sampled, name):
    graphs, by_rank = sampled
    for rank, found in enumerate(by_rank):
        for asked, view in views(graphs[name], rank).items():
            assert_same(found[name][asked], view)


def share_out(ranks, parts, batches):
    source, worked_on = open_source(Partition(parts, ranks)), []

    def square(rows):
        worked_on.append(rows)
        return np.stack([rows, rows**2], axis=1)

    results = [source.shared(square, rows) for rows in batches]
    return results, worked_on, source.graph.array("owners")[worked_on[0]]


def test_work_is_shared_equally_and_mostly_done_by_the_owner(tmp_path):
    parts = partition(write_graph(plain_graph(5000), tmp_path / "graph"), 4, tmp_path / "parts").path
    batches = [np.random.default_rng(0).permutation(5000)[:4097], np.array([7])]
    for rank, (results, worked_on, owners) in enumerate(on_ranks(4, share_out, parts, batches)):
        for rows, result in zip(batches, results, strict=True):
            np.testing.assert_array_equal(result, np.stack([rows, rows**2], axis=1))
        assert list(map(len, worked_on)) == [1025, 1]
        assert np.mean(owners == rank) > 0.9
