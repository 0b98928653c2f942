from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ringfence.errors import InputError, MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.model import Model
from ringfence.scoring.batch import score_graph
from ringfence.store.crowning import crowning
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.fits import with_split
from tests.graphs import plain_graph
from training.config import TrainConfig
from training.consisgad import ConsisGADConfig, Run, fit_consisgad
from training.fitting import fit
from training.presets import PRESETS
from training.variants import NOISES

SMALL = ConsisGADConfig(steps=24, width=8, fanouts=(4,), normal_threshold=0.7, learning_rate=0.02)
VARIANTS = [
    {"unlabelled_batch": 0},
    {"label_consistency_weight": 0},
    {"diversity_weight": 0},
    {"distance": "cosine"},
    {"exact_labels": True},
    {"mask_own": False},
    {"optimizer": "adam", "weight_decay": 0.001},
    {"hidden": 12, "hidden_dropout": 0.2},
    {"fanouts": ("all", "all")},
    {"fanouts": ("all",), "augmentation": "dropedge"},
    {"fanouts": ("all", "all"), "backbone": "published", "mask_own": False},
    *({"augmentation": name} for name in ("drophidden", *NOISES)),
    *({"backbone": name} for name in ("homophily-sum", "gcn", "sage", "mlp")),
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(with_split(plain_graph(400)), tmp_path_factory.mktemp("variants") / "graph")


def labelled(graph):
    return np.split(np.flatnonzero(graph.labels >= 0), [140])


def trained(graph, **settings):
    source = FolderSource(graph, np.zeros(len(graph), bool))
    return fit_consisgad(source, labelled(graph)[0], None, replace(SMALL, **settings), seed=0).model


def scores(model, graph):
    source = FolderSource(graph, np.zeros(len(graph), bool))
    return model.predict(source.subgraph(torch.arange(len(graph)), model.needs))[:, 1]


@pytest.fixture(scope="module")
def usual(graph):
    return scores(trained(graph), graph)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_each_variant_learns_something_of_its_own_and_is_saved_whole(settings, graph, usual, tmp_path):
    model, (_, test) = trained(graph, **settings), labelled(graph)
    model.save(tmp_path)
    own = scores(model, graph)
    assert roc_auc_score(graph.labels[test], own[test]) > 0.75
    assert not torch.equal(own, usual)
    assert torch.equal(scores(ConsisGAD.load(tmp_path), graph), own)


def test_exact_labels_replace_the_guesses_for_training_nodes_alone(graph):
    train, others = labelled(graph)
    config = replace(SMALL, exact_labels=True, normal_threshold=1, fraud_threshold=1)
    run = Run(FolderSource(graph), train, graph.labels[train], config)
    pseudo = run.trainer.pseudo_label(run.source.subgraph(torch.tensor([*train, *others]), run.needs), 0)
    assert pseudo.confident.tolist() == [True] * len(train) + [False] * len(others)
    assert pseudo.labels[: len(train)].tolist() == graph.labels[train].tolist()


def test_each_noise_drops_its_own_thing_at_the_rate_given(graph):
    torch.manual_seed(0)
    subgraph = FolderSource(graph).subgraph(torch.arange(len(graph)), graph.needs((8,)))
    subgraph = subgraph.map(lambda tensor: tensor.nan_to_num())
    nodes, inputs = (
        NOISES[name](subgraph, 0.3).levels[0].values.isnan() for name in ("dropnode", "dropinput")
    )
    kept = NOISES["dropedge"](subgraph, 0.3).hops[0].mask.sum() / subgraph.hops[0].mask.sum()
    assert [nodes.float().mean(), inputs.float().mean(), 1 - kept] == pytest.approx([0.3] * 3, abs=0.06)
    assert torch.equal(nodes.any(1), nodes.all(1))
    assert not torch.equal(inputs.any(1), inputs.all(1))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_the_published_schedule_on_whole_neighbourhoods(preset):
    config = TrainConfig.load(preset=preset)
    assert (config.model, config.scalings) == ("consisgad", ("none",))
    assert (config.consisgad.steps, config.consisgad.fanouts) == (12_800, ("all",))
    assert TrainConfig.from_dict(config.model_dump(mode="json")) == config


def test_a_preset_takes_the_factorised_sum_if_its_file_samples_neighbours(tmp_path):
    (tmp_path / "sampled.toml").write_text('preset = "published"\n[consisgad]\nfanouts = [8]')
    assert TrainConfig.load(preset="published").consisgad.backbone == "published"
    assert TrainConfig.load(tmp_path / "sampled.toml").consisgad.backbone == "homophily-sum"


def test_the_published_model_scores_offline_and_is_refused_by_a_store(graph, tmp_path):
    (tmp_path / "short.toml").write_text('preset = "published"\n[consisgad]\nsteps = 2')
    fit(graph, TrainConfig.load(tmp_path / "short.toml"), split="s").model.save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    score_graph(model, graph, tmp_path / "scores.csv")
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 1 + len(graph)
    with Store() as store:
        publish(graph, store)
        with pytest.raises(MismatchError, match="fan-out of all"), crowning(store, model.needs):
            pass


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"preset": "publisht"}, "preset must be one of"),
        ({"preset": "published", "model": "blend"}, "needs --model consisgad"),
        ({"consisgad": {"fanouts": ["all", 4]}}, "for every hop"),
        ({"consisgad": {"backbone": "published"}}, "needs a fan-out of"),
        (
            {"model": "consisgad", "consisgad": {"fanouts": ["all"], "labels": True}},
            "needs sampled neighbours",
        ),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        TrainConfig.load(**settings)


@pytest.mark.parametrize("scaling", ["none", "shares"])
def test_the_papers_scalings_read_features_and_no_degrees(graph, scaling):
    model = trained(graph, scaling=scaling, steps=1)
    level = FolderSource(graph).subgraph(torch.arange(9), model.needs).levels[0]
    assert torch.equal(model.encode(level), model.encode(replace(level, degrees=level.degrees + 500)))
