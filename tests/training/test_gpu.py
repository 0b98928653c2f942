"""These skip without a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.partitioning import partition
from ringfence.graph.schema import WHOLE
from ringfence.graph.source import FolderSource
from tests.fits import KINDS, quick, with_split
from tests.graphs import plain_graph
from tests.subgraphs import assert_same, seen
from training.checkpoints import Checkpoints
from training.consisgad import ConsisGADConfig, Run, fit_consisgad
from training.launch import fit_on_ranks, open_graph

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["graph", "too large", "transfers", "transactions"])
def source(request, tmp_path, monkeypatch):
    if request.param == "too large":
        monkeypatch.setattr("ringfence.graph.source.GPU_SHARE", 0)
    made = FolderSource(write_graph(KINDS.get(request.param, plain_graph)(), tmp_path / "g"), device="cuda:0")
    assert made.home.type == ("cuda" if request.param in ("graph", "transfers") else "cpu")
    return made


def labelled(source):
    return np.flatnonzero(source.graph.labels >= 0)


def start(source, **settings):
    torch.manual_seed(0)
    rows = labelled(source)
    return Run(source, rows, source.graph.labels[rows], ConsisGADConfig(**settings))


def assert_close_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=2e-3, rtol=2e-3)


def test_the_gpu_samples_what_the_cpu_does(source, monkeypatch):
    sample, ids = source.subgraph, source.graph.ids.to_pylist()
    monkeypatch.setattr(source, "subgraph", lambda *asked: sample(*asked).map(torch.Tensor.cpu))
    assert_same(seen(source, ids), seen(FolderSource(source.graph), ids))


def test_a_model_trained_on_the_gpu_learns_and_scores_alike_on_the_cpu(source):
    rows = labelled(source)
    fit = fit_consisgad(source, rows[::2], rows[1::2], ConsisGADConfig(steps=64), seed=0)
    losses = [loss for _, loss in fit.curves["supervised_loss"]]
    assert losses[-1] < 0.9 * losses[0]
    nodes, needs = torch.from_numpy(rows), fit.model.needs
    on_cpu = fit.model.predict(FolderSource(source.graph).subgraph(nodes, needs))
    torch.testing.assert_close(
        fit.model.cuda().predict(source.subgraph(nodes, needs)).cpu(), on_cpu, atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("fanouts", [(8,), (4, 2)])
def test_replaying_a_step_equals_running_it(source, fanouts, monkeypatch):
    replayed = start(source, fanouts=fanouts)
    replayed.step(12)
    monkeypatch.setattr("training.feeding.Replayed", lambda step, device: step)
    eager = start(source, fanouts=fanouts)
    eager.step(12)
    assert_close_weights(replayed.trainer.average, eager.trainer.average)


def test_whole_neighbourhoods_train_without_replay(tmp_path):
    source = FolderSource(write_graph(plain_graph(), tmp_path / "graph"), device="cuda")
    assert torch.stack(start(source, fanouts=(WHOLE,)).step(8)).isfinite().all()


@pytest.mark.parametrize("fanouts", [(8,), (4, 2)])
def test_a_step_never_waits_for_the_gpu(source, fanouts):
    run = start(source, fanouts=fanouts)
    run.step(5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = list(run.feed(5))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


def test_a_resumed_run_ends_where_an_unbroken_one_does(source, tmp_path, monkeypatch):
    def train(checkpoint=None):
        return fit_consisgad(
            source, labelled(source), None, ConsisGADConfig(steps=16), seed=0, checkpoint=checkpoint
        )

    checkpoint = Checkpoints(tmp_path / "checkpoints").of(source.ranks)
    with monkeypatch.context() as cut:
        cut.setattr("training.consisgad.progress", lambda starts, _: starts[:7])
        train(checkpoint)
    assert_close_weights(train(checkpoint).model, train().model)


@pytest.mark.parametrize("kind", KINDS)
def test_a_partition_trains_under_nccl(kind, tmp_path):
    graph = write_graph(with_split(KINDS[kind]()), tmp_path / "graph")
    config = quick("blend")
    config = config.model_copy(update={"consisgad": replace(config.consisgad, steps=32, patience=100)})
    part = open_graph(partition(graph, 1, tmp_path / "parts").path)
    spread, whole = (fit_on_ranks(each, config, split="s", device="cuda") for each in (part, graph))
    losses = [np.mean([loss for _, loss in fit.curves["log/supervised_loss"]]) for fit in (spread, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=0.2)


def test_more_ranks_than_gpus_are_refused(tmp_path):
    graph = write_graph(plain_graph(), tmp_path / "graph")
    with pytest.raises(InputError, match="need a GPU each"):
        fit_on_ranks(graph, ranks=torch.cuda.device_count() + 1, device="cuda")
