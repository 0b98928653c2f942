import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import mlflow
import pytest

from model_registry.registry import Registry
from ringfence.errors import MismatchError, RegistryError
from ringfence.graph.build import write_graph
from ringfence.settings import Settings
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.graphs import plain_graph
from tests.service.running import offline_scores, quick_model

IDS = ["n2", "n0", "n0", "n1"]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(plain_graph(), tmp_path_factory.mktemp("graph") / "graph")


@pytest.fixture(scope="module")
def model(graph):
    return quick_model(graph)


@pytest.fixture(scope="module")
def first_home(tmp_path_factory, model):
    home = tmp_path_factory.mktemp("first")
    registry = Registry(Settings(home=home, tracking_uri=None))
    curves = {"loss": [(step, 1 / step) for step in range(1, 1201)]}  # More than MLflow takes in one call.
    (report := home / "report.html").write_text("report")
    registry.register(
        model, params={"seed": 3}, metrics={"val_auroc": 0.75}, curves=curves, artifacts=[report]
    )
    registry.register(replace(model, threshold=0.2))
    registry.register(replace(model, threshold=0.3))
    return home


@pytest.fixture
def home(first_home):
    """A copy, which also shows that a home can be moved."""
    return shutil.copytree(first_home, Settings().home)


@pytest.fixture
def registry(home):
    return Registry()


def client_of(home):
    return mlflow.MlflowClient(*[f"sqlite:///{home / 'mlflow.db'}"] * 2)


def test_versions_list_their_runs_and_aliases(registry, home):
    registry.promote(1)
    first, *others = registry.versions()
    assert (first.number, first.kind, first.aliases, first.params) == (
        1,
        "forest",
        ("champion",),
        {"seed": "3"},
    )
    assert first.metrics == {"val_auroc": 0.75, "loss": 1 / 1200}
    assert [(version.number, version.aliases) for version in others] == [(2, ()), (3, ())]
    assert len(list(home.glob("artifacts/*/artifacts/report.html"))) == 1


def test_the_newest_is_promoted_by_default_and_rollback_steps_back_through_the_champions(registry):
    assert [registry.promote(2), registry.promote(1), registry.promote(), registry.promote()] == [2, 1, 3, 3]
    assert registry.load()[1].threshold == 0.3
    assert [registry.rollback(), registry.rollback(), registry.champion()] == [1, 2, 2]
    with pytest.raises(RegistryError, match="no earlier champion"):
        registry.rollback()


def test_rollback_undoes_a_move_of_the_alias_by_other_means(registry, home):
    registry.promote(1)
    client_of(home).set_registered_model_alias("ringfence", "champion", 3)
    assert registry.rollback() == 1


def test_what_is_missing_is_named(registry):
    with pytest.raises(RegistryError, match="ringfence promote"):
        registry.load()
    with pytest.raises(RegistryError, match="no version 9"):
        registry.promote(9)


def test_a_model_that_does_not_fit_the_published_graph_is_not_promoted(registry, tmp_path):
    with Store() as store:
        publish(write_graph(plain_graph(relations=("a",)), tmp_path / "narrow"), store)
    with pytest.raises(MismatchError, match="relation 'b'"):
        registry.promote()
    assert registry.aliases() == {}


def test_a_damaged_model_is_not_promoted(registry, home):
    for manifest in home.rglob("model.json"):
        manifest.write_text("{")
    with pytest.raises(RegistryError, match="Version 3 does not load"):
        registry.promote()
    assert registry.aliases() == {}


def test_loading_runs_no_code_and_unpickles_nothing(registry, home, graph, model, monkeypatch):
    scripts = list(home.rglob("*.py"))
    for script in scripts:
        script.write_text("raise SystemExit")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    assert offline_scores(registry.load(1)[1], graph, IDS) == offline_scores(model, graph, IDS)
    assert len(scripts) == 3
    assert not list(home.rglob("*.pkl"))


def test_a_new_version_goes_to_the_home_where_it_now_is(registry, home, first_home, model):
    assert registry.load(registry.register(replace(model, threshold=0.4)))[1].threshold == 0.4
    assert [len(list(each.rglob("model.json"))) for each in (first_home, home)] == [3, 4]


def test_the_pyfunc_gives_the_same_scores_in_a_fresh_process_elsewhere(
    first_home, graph, model, redis_url, tmp_path
):
    with Store(redis_url) as store:
        publish(graph, store)
    code = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
pyfunc, ids = mlflow.pyfunc.load_model("models:/ringfence/1"), pandas.DataFrame({"node_id": sys.argv[4:]})
for source in sys.argv[2:4]:
    print(pyfunc.predict(ids, {"source": source})["score"].to_json(orient="values"))
"""
    arguments = [f"sqlite:///{first_home / 'mlflow.db'}", graph.path, redis_url, *IDS, "nobody"]
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=tmp_path, text=True)
    expected = pytest.approx([*offline_scores(model, graph, IDS), None], abs=1e-5)
    assert list(map(json.loads, output.splitlines())) == [expected, expected]
