import numpy as np
import pytest
import torch

from ringfence.errors import MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.schema import WHOLE
from ringfence.graph.source import FolderSource
from tests.graphs import plain_graph, transfers_graph


@pytest.mark.parametrize("edges", [0, 800])
def test_each_hop_holds_every_edge_of_its_level_once(edges, tmp_path):
    graph = write_graph(plain_graph(edges=edges), tmp_path / "graph")
    subgraph = FolderSource(graph).subgraph(torch.tensor([199, 0, 7, 0]), graph.needs((WHOLE, WHOLE)))
    for near, far, hop in zip(subgraph.levels, subgraph.levels[1:], subgraph.hops, strict=False):
        np.testing.assert_array_equal(far.values, graph.values[far.nodes.numpy()])
        for place, owner in enumerate((2 * near.nodes[:, None] + torch.arange(2)).flatten().tolist()):
            stored = graph.members[graph.offsets[owner] : graph.offsets[owner + 1]]
            assert far.nodes[hop.index[hop.lists == place]].tolist() == stored.tolist()


def test_a_timed_graph_is_refused(tmp_path):
    graph = write_graph(transfers_graph(), tmp_path / "graph")
    with pytest.raises(MismatchError, match="would read the future"):
        FolderSource(graph).subgraph(torch.tensor([0]), graph.needs((WHOLE,)))
