import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ringfence.errors import InputError
from ringfence.graph.folder import Graph
from ringfence_cli.main import app


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pay.csv").write_text("ref,at,payer,shop,amount,bad\n1,1,a,x,5,0\n2,2,a,x,7,1\n")
    (tmp_path / "labels.csv").write_text("id,label\na,1\nx,0\n")


def run(line):
    return CliRunner().invoke(app, ["import", "--out", "graph", *line.split()], catch_exceptions=False)


def test_it_says_what_became_of_each_column():
    flags = "--id ref --time at --link payer --ignore shop --label bad --label-delay 7d"
    lines = [" ".join(line.split()) for line in run(f"--transactions pay.csv {flags}").stdout.splitlines()]
    assert lines == [
        "pay.csv",
        "ref the id",
        "at the time, read as days (see --time-unit)",
        "payer a link, 1 value",
        "shop ignored (--ignore)",
        "amount number, summed over each link's history",
        'bad the label; fraud: "1"; legitimate: "0"',
        "Wrote graph: 2 transactions",
        "links payer on 2 rows",
        "labels 1 legitimate, 1 fraud, 0 unlabelled",
        "delay 7 days, after which an unlabelled transaction is legitimate",
    ]


def test_it_imports_transfers_without_loading_torch():
    flags = "--transfers pay.csv --from payer --to shop --time at --labels labels.csv --out graph"
    command = [sys.executable, "-X", "importtime", "-m", "ringfence_cli", "import", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert Graph("graph").edge_counts == {"in": 2, "out": 2}
    assert "torch" not in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Give one of"),
        ("--nodes pay.csv --transfers pay.csv", "Give one of"),
        ("--nodes pay.csv", "needs --edges"),
        ("--transactions pay.csv --id ref", "needs --id, --time and --link"),
        ("--transfers pay.csv --label-delay 7d", "--label-delay does not go with --transfers"),
        ("--transfers absent.csv", "absent.csv does not exist"),
    ],
)
def test_flags_that_do_not_fit_are_refused(line, message):
    with pytest.raises(InputError, match=message):
        run(line)
