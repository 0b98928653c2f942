import json
from dataclasses import replace

import numpy as np
import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.models.aggregates import View
from ringfence.models.model import Member, Model
from ringfence.scoring.scorer import score_nodes
from tests.fits import KINDS, quick, with_split
from training.candidates import Grown, Network
from training.config import TrainConfig
from training.fitting import fit
from training.lesson import Lesson
from training.splits import make_plan

ROWS = np.arange(100)


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    """A graph, and a model with a member of every sort, whatever their merits."""
    graph = write_graph(with_split(KINDS[request.param]()), tmp_path_factory.mktemp("model") / "graph")
    plan = make_plan(graph, "s", 1000, 0)
    sorts = [Network("log"), Grown("extra trees", View.OWN), Grown("boosting", View.TWO_HOPS)]
    fitted = Lesson(graph, plan, plan.final, quick(), "cpu").fit(sorts, {})
    members = tuple(Member(each.name, 1 / 3, fitted[each].learner) for each in sorts)
    return graph, replace(fit(graph, quick(), split="s").model, members=members)


def test_needs_are_the_widest_of_the_members(trained):
    needs = trained[1].needs
    assert (needs.fanouts, needs.labels) == ((8, 4), True)


def test_a_loaded_model_scores_identically_and_knows_its_origin(trained, tmp_path):
    graph, model = trained
    model.save(tmp_path / "model")
    loaded, source = Model.load(tmp_path / "model"), FolderSource(graph)
    np.testing.assert_array_equal(score_nodes(loaded, source, ROWS), score_nodes(model, source, ROWS))
    assert (loaded.threshold, loaded.lineage.graph_id, loaded.lineage.split) == (
        model.threshold,
        graph.id,
        "s",
    )
    assert TrainConfig.from_dict(loaded.lineage.settings) == quick()
    np.testing.assert_array_equal(loaded.lineage.fitted, model.lineage.fitted)


def test_a_score_is_the_same_alone_repeated_and_in_any_order(trained):
    graph, model = trained
    source = FolderSource(graph)
    together = score_nodes(model, source, ROWS)
    assert together.sum(axis=1) == pytest.approx(1)
    for rows in ([0], [99], [7, 3, 3, 50]):
        np.testing.assert_allclose(score_nodes(model, source, np.array(rows)), together[rows], atol=1e-6)
    assert score_nodes(model, source, ROWS[:0]).shape == (0, 2)


@pytest.mark.parametrize("name", ["model.json", "lineage.npz", "profile.npz", "member-2/trees.txt.gz"])
def test_a_file_cut_short_is_refused(trained, tmp_path, name):
    trained[1].save(tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path)


def test_a_newer_format_is_refused(trained, tmp_path):
    trained[1].save(tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Model.load(tmp_path)
