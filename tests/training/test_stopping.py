import numpy as np
import pytest
import torch

from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from tests.graphs import plain_graph
from training.stopping import VALIDATION_NODES, Best, Validation


def test_a_large_validation_set_is_sampled_with_its_rare_class_whole(tmp_path):
    graph = write_graph(plain_graph(nodes=20_000), tmp_path / "graph")
    labels = (np.arange(20_000) % 100 == 0).astype(np.int16)
    validation = Validation(FolderSource(graph), graph.needs((2,)), np.arange(20_000), labels)
    assert len(validation.labels) <= VALIDATION_NODES
    assert validation.labels.sum() == 200
    assert np.average(validation.labels, weights=validation.weights) == pytest.approx(0.01)


def test_the_best_model_is_kept_as_it_was_when_offered():
    model = torch.nn.Linear(1, 1)
    best = Best(model)
    for step, merit in enumerate([0.5, 0.9, 0.7]):
        torch.nn.init.constant_(model.weight, step)
        best.offer(model, merit, step)
    assert (best.step, best.model.weight.item()) == (1, 1)
