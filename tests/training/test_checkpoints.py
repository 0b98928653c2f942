import numpy as np
import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from tests.fits import quick, with_split
from tests.graphs import plain_graph
from training.checkpoints import Checkpoints
from training.consisgad import Run
from training.fitting import fit
from training.run import train

CONFIG = quick("consisgad", consisgad={"steps": 6, "fanouts": (4,)})


@pytest.fixture
def graph(tmp_path):
    return write_graph(with_split(plain_graph()), tmp_path / "graph")


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps taken, and is interrupted when it reaches `limit`."""
    counted, step = {"taken": 0, "limit": None}, Run.step

    def counting(run, count):
        if counted["taken"] == counted["limit"]:
            raise KeyboardInterrupt
        counted["taken"] += count
        return step(run, count)

    monkeypatch.setattr(Run, "step", counting)
    return counted


@pytest.mark.parametrize("cut", [3, 9])
def test_a_resumed_job_repeats_no_step_and_gives_the_same_model(graph, tmp_path, steps, cut):
    unbroken, total = fit(graph, CONFIG, split="s"), steps["taken"]
    steps.update(taken=0, limit=cut)
    with pytest.raises(KeyboardInterrupt):
        fit(graph, CONFIG, split="s", checkpoints=Checkpoints(tmp_path / "saved"))
    steps.update(limit=None)
    resumed = fit(graph, CONFIG, split="s", checkpoints=Checkpoints(tmp_path / "saved"))
    assert steps["taken"] == total
    assert resumed.curves == unbroken.curves
    np.testing.assert_equal(resumed.predictions["val"].learners, unbroken.predictions["val"].learners)


def test_another_seed_or_graph_takes_up_no_checkpoint(graph, tmp_path, steps):
    other = write_graph(with_split(plain_graph(edges=700)), tmp_path / "other")
    for each, seed in [(graph, 0), (graph, 1), (other, 0)]:
        steps.update(taken=0)
        config = CONFIG.model_copy(update={"seed": seed})
        fit(each, config, split="s", checkpoints=Checkpoints(tmp_path / "saved"))
        assert steps["taken"] == 3 * 6


def test_a_damaged_checkpoint_is_named(graph, tmp_path):
    fit(graph, CONFIG, split="s", checkpoints=Checkpoints(tmp_path / "saved"))
    file = next((tmp_path / "saved").iterdir())
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        fit(graph, CONFIG, split="s", checkpoints=Checkpoints(tmp_path / "saved"))


def test_a_job_deletes_its_own_checkpoints_once_its_model_is_registered(graph, tmp_path):
    folder = tmp_path / "saved"
    fit(graph, CONFIG.model_copy(update={"seed": 1}), split="s", checkpoints=Checkpoints(folder))
    anothers = set(folder.iterdir())
    train(graph, CONFIG, split="s", checkpoints=Checkpoints(folder))
    assert set(folder.iterdir()) == anothers
