from dataclasses import replace

import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.models.tracing import traced
from tests.fits import KINDS, quick, with_split
from training.fitting import fit


# The tracer warns when it has to take a size or a value for a constant.
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore:`torch.jit:DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "scaling"), [("graph", "quantile"), ("transfers", "log"), ("transactions", "log")]
)
def test_a_trace_of_one_node_gives_the_eager_scores_for_any_batch(kind, scaling, tmp_path):
    graph = write_graph(with_split(KINDS[kind]()), tmp_path / "graph")
    network = {"steps": 3, "fanouts": (4, 2), "labels": True}
    model = fit(graph, quick("consisgad", scalings=[scaling], consisgad=network), split="s").model
    quicker, source = traced(model), FolderSource(graph)
    for rows in (torch.tensor([len(graph) - 1]), torch.arange(len(graph)), torch.tensor([3, 3])):
        subgraph = source.subgraph(rows, model.needs)
        for each in (subgraph, replace(subgraph, legitimate_after=None)):
            torch.testing.assert_close(quicker.predict(each), model.predict(each), rtol=0, atol=1e-6)
