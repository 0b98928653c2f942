from dataclasses import replace

import numpy as np
import pytest
import torch

from ringfence.errors import MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.schema import Column
from ringfence.graph.source import FolderSource
from tests.graphs import plain_graph
from tests.subgraphs import assert_same, seen


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(plain_graph(), tmp_path_factory.mktemp("source") / "graph")


def test_a_smaller_fan_out_is_a_prefix_of_a_larger_one(graph):
    source, rows = FolderSource(graph), torch.arange(50)
    wide, narrow = (
        source.subgraph(rows, graph.needs((8, 3))).narrow((2,)),
        source.subgraph(rows, graph.needs((2,))),
    )
    wide_ends, narrow_ends = (
        each.levels[1].nodes[each.hops[0].index][each.hops[0].mask] for each in (wide, narrow)
    )
    assert wide_ends.tolist() == narrow_ends.tolist()


def test_training_samples_have_no_repeats_and_reach_every_neighbour(graph):
    source, generator, reached = FolderSource(graph), torch.Generator().manual_seed(0), set()
    for _ in range(200):
        subgraph = source.subgraph(torch.tensor([0]), graph.needs((8,)), generator)
        sample = set(subgraph.levels[1].nodes[subgraph.hops[0].index[0, 0]].tolist())
        assert len(sample) == 8
        reached |= sample
    assert reached == set(graph.members[: graph.offsets[1]].tolist())
    assert subgraph.levels[0].degrees[0, 0] == len(reached)


def test_a_nodes_own_label_is_hidden_at_every_hop(graph, tmp_path):
    contents = plain_graph()
    for row in (0, 60):
        views = []
        for label in (0, 1):
            contents.labels[row] = label
            views.append(seen(FolderSource(write_graph(contents, tmp_path / "graph")), [f"n{row}"], (32, 32)))
        assert f"n{row}" in views[0]["ids 2"]
        assert_same(*views)


def test_columns_and_relations_come_in_the_order_that_the_model_asks(graph):
    needs = replace(graph.needs((4,)), columns=(Column("f2"), Column("f0")), relations=("b",))
    picked, whole = (FolderSource(graph).subgraph(torch.arange(9), n) for n in (needs, graph.needs((4,))))
    np.testing.assert_array_equal(picked.levels[0].values, graph.values[:9, [2, 0]])
    np.testing.assert_array_equal(picked.visible_labels(), whole.visible_labels()[:, 1:])


def test_a_column_of_another_kind_does_not_serve(graph):
    needs = replace(graph.needs((4,)), columns=(Column("f0", "category"),))
    with pytest.raises(MismatchError, match="category column 'f0'"):
        FolderSource(graph).subgraph(torch.arange(2), needs)
