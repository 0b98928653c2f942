import json

import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

from model_registry.comparisons import EXPERIMENT
from model_registry.connection import Connection
from model_registry.registry import Registry
from ringfence.errors import InputError, MismatchError
from ringfence.graph.build import write_graph
from ringfence.settings import Settings
from ringfence_cli.main import app
from tests.fits import quick, with_split
from tests.graphs import plain_graph, transfers_graph
from training.comparison import compare, read_configs
from training.fitting import fit
from training.label_rates import split_at_rate


def logged_runs():
    client = MlflowClient(Connection(Settings()).uri)
    return client, client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])


@pytest.fixture
def graph(tmp_path):
    return write_graph(with_split(plain_graph()), tmp_path / "graph")


def test_each_configuration_is_fitted_at_each_rate_and_seed_and_logged(graph, tmp_path):
    configs = {"trees": quick(), "_$a^|": quick("grand", grand={"epochs": 3})}
    comparison = compare(graph, configs, tmp_path / "out", rates=[0.5, 0.2], seeds=2)

    alone = [fit(graph, quick(seed=seed), split=split_at_rate(graph, 0.2, seed)).metrics for seed in range(2)]
    first, second = (100 * metrics["test_auroc"] for metrics in alone)
    cells = [cell.strip() for cell in comparison.table().splitlines()[2].split("|")]
    assert cells[1:4] == ["0.2", "trees", f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f}"]
    assert r"_$a^\|" in (tmp_path / "out" / "table.md").read_text()
    assert len(json.loads((tmp_path / "out" / "runs.json").read_text())) == 8

    client, runs = logged_runs()
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert sorted(run.data.metrics["test_auroc"] for run in runs if run is not parent) == pytest.approx(
        sorted(comparison.runs["test_auroc"])
    )
    files = client.list_artifacts(parent.info.run_id)
    assert {file.path for file in files} == {"table.md", "plot.png", "runs.json"}
    assert Registry().versions() == []


def test_the_command_takes_files_and_an_imported_split(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.toml").write_text('model = "grand"\n[grand]\nepochs = 2')
    result = CliRunner().invoke(app, ["compare", "graph", "short.toml", "--split", "s", "--seeds", "1"])
    assert "| s      | short.toml" in result.stdout
    assert (tmp_path / "comparison" / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_comparison_is_logged_as_failed_and_writes_nothing(graph, tmp_path):
    with pytest.raises(InputError, match="has no split"):
        compare(graph, {"trees": quick()}, tmp_path / "out", split="absent")
    assert [run.info.status for run in logged_runs()[1]] == ["FAILED"]
    assert not any((tmp_path / "out").iterdir())


@pytest.mark.parametrize("name", ["grand", "published"])
def test_a_model_that_would_read_the_future_is_refused_before_any_other_is_fitted(name, tmp_path):
    graph = write_graph(transfers_graph(), tmp_path / "graph")
    with pytest.raises(MismatchError, match=f"'{name}' reads every edge"):
        compare(graph, read_configs(["forest", name]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_compared_is_refused(graph, tmp_path):
    with pytest.raises(InputError, match="'forrest' is not a file, nor one of blend"):
        read_configs(["forrest"])
    with pytest.raises(InputError, match="--split or --rate"):
        compare(graph, {"trees": quick()}, tmp_path, rates=[0.1], split="s")
