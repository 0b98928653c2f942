import json
import shutil
import subprocess
import sys
from dataclasses import replace

import mlflow
import numpy as np
import pytest

from model_registry.promotion import RefusedError, promote
from model_registry.registry import Registry
from ringfence.errors import MismatchError, RegistryError
from ringfence.graph.build import write_graph
from ringfence.graph.folder import Graph
from ringfence.settings import Settings
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.graphs import plain_graph
from tests.service.running import quick_model

GOOD, TWIN, WORSE, MISFIT = 1, 2, 3, 4


@pytest.fixture(scope="module")
def first_home(tmp_path_factory):
    home, contents = tmp_path_factory.mktemp("first"), plain_graph(1000, 3000)
    noise = replace(contents, values=np.random.default_rng(0).permutation(contents.values))
    registry = Registry(Settings(home=home, store=None, tracking_uri=None))
    tables = {"graph": contents, "twin": contents, "noise": noise, "misfit": plain_graph(relations=("c",))}
    for name, each in tables.items():
        registry.register(quick_model(write_graph(each, home / name)))
    return home


@pytest.fixture
def home(first_home):
    return shutil.copytree(first_home, Settings().home)


@pytest.fixture
def registry(home):
    """With a published graph and a champion."""
    with Store() as store:
        publish(Graph(home / "graph"), store)
    promote(GOOD)
    return Registry()


def tags(home, version):
    client = mlflow.MlflowClient(*[f"sqlite:///{home / 'mlflow.db'}"] * 2)
    return client.get_model_version("ringfence", str(version)).tags


def test_a_second_model_of_the_same_graph_and_settings_passes_and_can_be_rolled_back(registry, home):
    assert promote(TWIN).verdict.result == "pass"
    assert (registry.champion(), tags(home, TWIN)["gate.champion"]) == (TWIN, str(GOOD))
    assert registry.rollback() == GOOD


def test_a_worse_model_is_refused_with_its_reason_and_the_verdict_is_recorded(registry, home):
    ended = subprocess.run(
        [sys.executable, "-m", "ringfence_cli", "promote", "3"], capture_output=True, text=True
    )
    recorded = tags(home, WORSE)
    assert (ended.returncode, registry.champion()) == (1, GOOD)
    assert (recorded["gate"], recorded["gate.forced"]) == ("fail", "false")
    assert recorded["gate.reason"] in ended.stderr
    assert json.loads(recorded["gate.figures"])["auprc_high"] < 0


def test_force_overrides_the_comparison_and_is_recorded(registry):
    promote(WORSE, force=True)
    assert registry.champion() == WORSE
    assert [version.gate for version in registry.versions()] == ["pass", "", "fail, forced", ""]


def test_not_even_force_promotes_a_model_that_does_not_fit(registry, home):
    with pytest.raises(RefusedError, match="relation 'c'"):
        promote(MISFIT, force=True)
    assert (registry.champion(), tags(home, MISFIT)["gate"]) == (GOOD, "fail")


def test_with_nothing_published_a_first_model_passes_and_a_second_needs_a_graph(home):
    promote(GOOD)
    with pytest.raises(RefusedError, match="ringfence publish"):
        promote(TWIN)
    assert promote(TWIN, graph=Graph(home / "graph")).version == TWIN


def test_a_champion_that_no_longer_loads_is_replaced_only_by_force(registry, home):
    registry.promote(WORSE)
    noise = Graph(home / "noise").id
    (manifest,) = (file for file in home.rglob("model.json") if noise in file.read_text())
    manifest.write_text("{")
    with pytest.raises(RegistryError, match="Version 3 does not load"):
        promote(TWIN)
    assert "could not be compared" in promote(TWIN, force=True).verdict.reason


def test_a_challenger_must_fit_and_leaves_the_champion_alone(registry):
    with pytest.raises(MismatchError):
        registry.shadow()
    registry.shadow(WORSE)
    assert registry.aliases() == {"champion": GOOD, "challenger": WORSE}
    for _ in range(2):
        registry.stop_shadowing()
    assert registry.aliases() == {"champion": GOOD}
