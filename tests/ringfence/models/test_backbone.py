import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.schema import WHOLE
from ringfence.graph.source import FolderSource
from ringfence.models.backbone import BACKBONES, HomophilyLayer
from ringfence.models.neighbours import Neighbours, neighbours_of
from ringfence.models.propagation import WholeGraph
from tests.graphs import plain_graph


def test_the_factorised_layer_equals_an_mlp_run_on_every_edge():
    torch.manual_seed(0)
    width, relations, nodes, slots = 6, 2, 5, 4
    layer = HomophilyLayer(width, relations, edge_features=3).eval()
    near, far = torch.randn(nodes, width), torch.randn(9, width)
    shape = (nodes, relations, slots)
    edges = torch.randint(9, shape), torch.rand(shape).round(), torch.randn(*shape, 3)
    neighbours = Neighbours(relations, *edges, near_degrees=None, far_degrees=None)

    total = near.clone()
    for v, r, slot in neighbours.weights.nonzero().tolist():
        part = slice(r * width, (r + 1) * width)
        first = torch.hstack([layer.target.weight[part], layer.neighbour.weight[part], layer.edge[r].T])
        pair = torch.cat([near[v], far[neighbours.index[v, r, slot]], neighbours.features[v, r, slot]])
        total[v] += layer.output.weight[:, part] @ (first @ pair + layer.target.bias[part]).relu()

    torch.testing.assert_close(layer(near, far, neighbours), torch.selu(layer.norm(total)))


def layer_output(graph, backbone, fanout, states):
    """Of one layer, for every node."""
    torch.manual_seed(0)
    (build, emphasis), relations = BACKBONES[backbone], len(graph.schema.relations)
    layer = build(states.shape[1], relations, 0).eval()
    subgraph = FolderSource(graph).subgraph(torch.arange(len(graph)), graph.needs((fanout,)))
    neighbours = neighbours_of(subgraph, 0, relations, emphasis, None)
    return layer, layer(states, states[subgraph.levels[1].nodes], neighbours)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_whole_neighbourhoods_equal_a_sample_that_leaves_nothing_out(backbone, tmp_path):
    graph, states = write_graph(plain_graph(30, 100), tmp_path / "graph"), torch.randn(30, 6)
    whole, sampled = (layer_output(graph, backbone, fanout, states)[1] for fanout in (WHOLE, 32))
    torch.testing.assert_close(whole, sampled)


def test_the_convolution_multiplies_by_the_normalised_adjacency_matrix(tmp_path):
    graph, states = write_graph(plain_graph(relations=("a",)), tmp_path / "graph"), torch.randn(200, 6)
    layer, output = layer_output(graph, "gcn", WHOLE, states)
    propagated = WholeGraph.read(graph, graph.needs(())).adjacency @ states
    torch.testing.assert_close(output, torch.selu(layer.output(propagated)))
