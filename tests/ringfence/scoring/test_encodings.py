import numpy as np
import pyarrow.parquet
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.scoring.batch import score_graph
from ringfence.scoring.scorer import score_nodes
from tests.fits import KINDS, quick, with_split
from training.fitting import fit


@pytest.mark.parametrize("kind", KINDS)
def test_batch_scoring_encodes_each_node_once_and_changes_no_score(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("ringfence.scoring.encodings.CHUNK_VALUES", 1000)
    graph = write_graph(with_split(KINDS[kind]()), tmp_path / "graph")
    config = quick("consisgad", consisgad={"steps": 5, "fanouts": (4, 2)}, scalings=("log",))
    model, encoded = fit(graph, config, split="s").model, []
    network = model.members[0].learner
    network.node_encoder.register_forward_hook(lambda _, inputs, states: encoded.append(len(states)))

    score_graph(model, graph, tmp_path / "scores.parquet")
    assert sum(encoded) == len(graph)
    assert network.encodings is None
    expected = score_nodes(model, FolderSource(graph), np.arange(len(graph)))[:, 1]
    np.testing.assert_allclose(
        pyarrow.parquet.read_table(tmp_path / "scores.parquet")["score"], expected, atol=1e-5
    )
