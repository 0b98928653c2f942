import shlex

import pytest
from typer.testing import CliRunner

from ringfence.errors import InputError
from ringfence.graph.folder import Graph
from ringfence_cli.main import app


@pytest.mark.parametrize(("data", "graph"), [("my data", "graph"), ("graph", "imported")])
def test_the_command_that_it_prints_imports_what_it_made(tmp_path, monkeypatch, data, graph):
    monkeypatch.chdir(tmp_path)
    made = CliRunner().invoke(app, ["synth", "--nodes", "200", "--edges", "500", "--out", data])
    CliRunner().invoke(app, shlex.split(made.stdout.splitlines()[-1])[1:], catch_exceptions=False)
    assert Graph(graph).edge_counts == {"edge": 500}
    with pytest.raises(InputError, match=f"Import its tables .* --nodes '?{data}/nodes.parquet"):
        Graph(data)
