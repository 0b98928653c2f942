import copy
import math

import numpy as np
import pytest
import torch

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.models.encoding import Scaler
from tests.graphs import plain_graph
from training.consisgad import Run
from training.consisgad_config import ConsisGADConfig


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(plain_graph(), tmp_path_factory.mktemp("plain") / "graph")


def started(graph, **settings):
    torch.manual_seed(0)
    rows = np.flatnonzero(graph.labels >= 0)
    run = Run(FolderSource(graph), rows, graph.labels[rows], ConsisGADConfig(**settings))
    for _ in range(5):
        run.step()
    return run


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def test_each_turn_trains_its_own_module_alone(graph):
    run = started(graph, normal_threshold=0)
    trainer, subgraph = run.trainer, run.source.subgraph(torch.arange(50), run.needs)
    pseudo = trainer.pseudo_label(subgraph, 2)
    detector, augmenter = weights(trainer.detector), weights(trainer.augmenter)

    masks, _ = trainer.update_augmenter(pseudo)
    assert torch.equal(weights(trainer.detector), detector)
    assert not torch.equal(weights(trainer.augmenter), augmenter)

    augmenter = weights(trainer.augmenter)
    trainer.update_detector(subgraph, torch.tensor([0, 1]), pseudo, masks)
    assert not torch.equal(weights(trainer.detector), detector)
    assert torch.equal(weights(trainer.augmenter), augmenter)


def test_only_confident_nodes_enter_the_consistency_loss(graph):
    none = started(graph, normal_threshold=1, fraud_threshold=1).step()
    every = started(graph, normal_threshold=0, fraud_threshold=0).step()
    assert (none.confident_share, none.consistency_loss, none.augmenter_loss) == (0, 0, 0)
    assert every.confident_share == 1
    assert every.consistency_loss > 0


def test_the_augmenter_learns_to_move_embeddings_further(graph):
    run = started(graph, normal_threshold=0, fraud_threshold=0)
    pseudo = run.trainer.pseudo_label(run.source.subgraph(torch.arange(100), run.needs), 0)
    untrained = copy.deepcopy(run.trainer.augmenter)
    for _ in range(100):
        masks, _ = run.trainer.update_augmenter(pseudo)
    moved = [((m - 1) * pseudo.embeddings).norm(dim=1).mean() for m in (untrained(pseudo.embeddings), masks)]
    assert moved[1] > 1.1 * moved[0]


def test_averaging_leaves_the_scalers_as_they_were_fitted(graph):
    trainer = started(graph).trainer
    [fitted], [kept] = (
        [module for module in model.modules() if isinstance(module, Scaler)]
        for model in (trainer.detector, trainer.average)
    )
    assert fitted.flags
    torch.testing.assert_close(kept.state_dict(), fitted.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "setting",
    [
        {"scaling": "z"},
        {"fanouts": ()},
        {"fanouts": (33,)},
        {"steps": 0},
        {"noise": math.nan},
        {"drop_ratio": 0},
    ],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        ConsisGADConfig(**setting)
