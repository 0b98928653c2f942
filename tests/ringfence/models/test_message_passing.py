"""The factorised, padded backbone against equation 4 as DGL runs it: edge by edge, on the whole graph."""

import numpy as np
import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.dgl import load_dgl, to_dgl
from ringfence.graph.source import FolderSource
from tests.graphs import plain_graph, transfers_graph
from training.consisgad import ConsisGADConfig, fit_consisgad

pytest.importorskip("dgl")


def dgl_layer(graph, relations, layer, states):
    function, width = load_dgl().function, states.shape[1]
    graph.ndata["h"], summed = states, []
    for number, name in enumerate(relations):
        rows = slice(number * width, (number + 1) * width)
        weight = torch.hstack([layer.target.weight[rows], layer.neighbour.weight[rows]])

        def message(edges, weight=weight, rows=rows):
            pairs = torch.hstack([edges.dst["h"], edges.src["h"]])
            hidden = torch.relu(pairs @ weight.T + layer.target.bias[rows])
            return {"message": hidden @ layer.output.weight[:, rows].T}

        graph.update_all(message, function.mean("message", "mean"), etype=name)
        summed.append(graph.ndata.pop("mean") * graph.in_degrees(etype=name).log1p()[:, None])
    return torch.selu(layer.norm(sum(summed) + states))


@pytest.mark.parametrize("hops", [1, 2])
@pytest.mark.parametrize("contents", [plain_graph(), transfers_graph()], ids=["relations", "directions"])
def test_a_sample_that_holds_every_neighbour_equals_dgls_message_passing(contents, hops, tmp_path):
    graph = write_graph(contents, tmp_path / "graph")
    source, relations, whole = FolderSource(graph), graph.schema.relations, to_dgl(graph)
    config = ConsisGADConfig(steps=4, fanouts=(4,) * hops)
    model = fit_consisgad(source, np.flatnonzero(graph.labels >= 0), None, config, seed=0).model

    degrees = torch.stack([whole.in_degrees(etype=name) for name in relations], 1)
    own = states = model.node_encoder(torch.hstack([whole.ndata["feature"], degrees]))
    for layer in model.layers:
        states = dgl_layer(whole, relations, layer, states)

    model.needs = graph.needs((int(degrees.max()),) * hops)
    embedded = model(source.subgraph(torch.arange(len(graph)), model.needs))
    torch.testing.assert_close(embedded, torch.hstack([own, states]), atol=1e-4, rtol=1e-4)
