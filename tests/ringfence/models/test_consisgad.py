import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import DESCRIPTION, WEIGHTS, ConsisGAD
from tests.graphs import plain_graph, transactions_graph, transfers_graph
from training.consisgad import ConsisGADConfig, fit_consisgad


def trained(graph, **settings):
    config = ConsisGADConfig(steps=10, labels=True, **settings)
    return fit_consisgad(FolderSource(graph), np.flatnonzero(graph.labels >= 0), None, config, seed=0).model


def scores(model, source, rows, needs=None):
    return model.predict(source.subgraph(torch.tensor(rows), needs or model.needs))


@pytest.fixture(
    scope="module",
    params=[(plain_graph, "log"), (transfers_graph, "quantile"), (transactions_graph, "log")],
    ids=["graph", "transfers", "transactions"],
)
def case(request, tmp_path_factory):
    contents, scaling = request.param
    graph = write_graph(contents(), tmp_path_factory.mktemp("case") / "graph")
    return trained(graph, fanouts=(4, 2), scaling=scaling), FolderSource(graph)


def test_a_score_does_not_depend_on_the_batch(case):
    model, source = case
    together = scores(model, source, range(100))
    assert together[:, 1].std() > 1e-3
    for rows in ([7], [99], [2, 0, 0, 1]):
        torch.testing.assert_close(scores(model, source, rows), together[rows], atol=1e-5, rtol=0)


def test_a_wider_and_deeper_subgraph_gives_the_same_scores(case):
    model, source = case
    wider = scores(model, source, range(50), replace(model.needs, fanouts=(9, 3, 2)))
    torch.testing.assert_close(wider, scores(model, source, range(50)), atol=1e-5, rtol=0)


def test_neighbours_labels_move_a_score_and_its_own_does_not(case):
    model, source = case
    rows = np.arange(len(source.graph))
    seen = scores(model, source, rows)
    assert not torch.allclose(scores(model, FolderSource(source.graph, rows < 0), rows), seen)
    for row in np.flatnonzero(source.graph.labels == 1)[:5]:
        hidden = scores(model, FolderSource(source.graph, rows != row), [row])
        torch.testing.assert_close(hidden[0], seen[row], atol=1e-5, rtol=0)


def test_a_loaded_model_gives_identical_scores(case, tmp_path):
    model, source = case
    model.save(tmp_path)
    loaded = ConsisGAD.load(tmp_path)
    assert loaded.needs == model.needs
    assert torch.equal(scores(loaded, source, range(100)), scores(model, source, range(100)))


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    """Node 0 has 5,000 neighbours, the last 99 nodes have none, and relation b has no edge at all."""
    edges = Edges(np.zeros(5000, np.int32), np.arange(1, 5001, dtype=np.int32), np.zeros(5000, np.int16))
    contents = replace(plain_graph(nodes=5100), structure=edges)
    graph = write_graph(contents, tmp_path_factory.mktemp("star") / "graph")
    return trained(graph), FolderSource(graph)


def test_a_hub_has_one_score_in_any_batch_and_on_any_threads(star):
    before, found = torch.get_num_threads(), []
    try:
        for turn in range(20):
            torch.set_num_threads(1 + turn % 2)
            found.append(scores(*star, range(1 + turn**2))[0, 1])
    finally:
        torch.set_num_threads(before)
    assert max(found) - min(found) < 1e-5


def test_nodes_without_edges_are_scored_from_their_own_features(star):
    alone = scores(*star, range(5001, 5100))
    assert alone.isfinite().all()
    assert len(alone[:, 1].unique()) > 90


def test_a_model_of_another_format_is_refused(star, tmp_path):
    star[0].save(tmp_path)
    saved = json.loads((tmp_path / DESCRIPTION).read_text())
    (tmp_path / DESCRIPTION).write_text(json.dumps(saved | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        ConsisGAD.load(tmp_path)


@pytest.mark.parametrize("name", [DESCRIPTION, WEIGHTS])
def test_a_truncated_file_is_refused(star, tmp_path, name):
    star[0].save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        ConsisGAD.load(tmp_path)


def test_the_trainer_imports_without_the_packages_of_the_service():
    blocked = ["pydantic", "msgspec", "polars", "mlflow", "redis", "lightgbm"]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import training.consisgad"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
