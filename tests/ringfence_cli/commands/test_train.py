import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from ringfence.graph.build import write_graph
from ringfence_cli.main import app
from tests.fits import with_split
from tests.graphs import plain_graph


def ringfence(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_trained_model_scores_a_file_and_explains_the_same_score(tmp_path):
    graph, config = write_graph(with_split(plain_graph()), tmp_path / "graph").path, tmp_path / "small.toml"
    config.write_text('model = "forest"\n[forest]\ntrees = 5\nrounds = 5')
    run = json.loads(
        ringfence(
            "train", graph, "--split", "s", "--config", config, "--report", tmp_path / "r.html", "--json"
        )
    )
    assert (run["version"], run["model"]) == (1, "forest")
    assert f"{run['metrics']['test_auprc']:.3f}" in (tmp_path / "r.html").read_text("utf-8")

    ringfence("score", graph, "--version", 1, "--out", tmp_path / "scores.csv")
    score = pd.read_csv(tmp_path / "scores.csv", index_col="node_id")["score"]["n5"]
    ringfence("publish", graph)
    ringfence("promote")
    found = json.loads(ringfence("explain", "n5", "--json"))
    assert found["score"] == pytest.approx(score, abs=1e-6)
    assert f"{found['reasons'][0]['amount']:+.3f}" in ringfence("explain", "n5", "--graph", graph)
