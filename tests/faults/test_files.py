"""Damaged files, and commands that are killed or run out of disk while they write."""

import os
import shutil
import subprocess
import sys

import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.folder import Graph
from ringfence.graph.partitioning import partition
from ringfence.models.model import Model
from ringfence.scoring.batch import score_graph
from ringfence.scratch import scratch_in
from ringfence.tables.importing import import_graph
from ringfence.tables.synth import synthesize
from tests.faults.disks import full_disk
from tests.fits import quick
from tests.graphs import plain_graph
from training.fitting import fit

# Stops for good where the new folder is whole, and not yet on disk or in place.
STALLING = """
import time
from ringfence.graph import build
from ringfence_cli.main import main

build._sync = lambda path: (print("written", flush=True), time.sleep(600))
main()
"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(plain_graph(), tmp_path_factory.mktemp("files") / "graph")


@pytest.fixture(scope="module")
def model(graph):
    return fit(graph, quick("consisgad")).model


@pytest.fixture
def tables(tmp_path):
    synthesize(tmp_path / "tables", nodes=2000, edges=8000)
    return [tmp_path / "tables" / f"{name}.parquet" for name in ("nodes", "edges")]


def damaged_in_turn(folder):
    """Yields once for each file's first, middle and last bit, with that bit flipped."""
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        whole = file.read_bytes()
        for place in {0, len(whole) // 2, len(whole) - 1} if whole else ():
            file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            yield
        file.write_bytes(whole)


def test_a_model_with_one_wrong_bit_does_not_load(model, tmp_path):
    model.save(tmp_path)
    for _ in damaged_in_turn(tmp_path):
        with pytest.raises(InputError, match="damaged"):
            Model.load(tmp_path)
    assert Model.load(tmp_path).threshold == model.threshold


@pytest.mark.parametrize("command", ["score", "train", "partition"])
def test_a_graph_with_one_wrong_bit_is_not_used(graph, model, tmp_path, command):
    use = {
        "score": lambda opened: score_graph(model, opened, tmp_path / "scores.csv"),
        "train": lambda opened: fit(opened, quick()),
        "partition": lambda opened: partition(opened, 2, tmp_path / "parts"),
    }[command]
    copy = shutil.copytree(graph.path, tmp_path / "graph")
    for _ in damaged_in_turn(copy):
        with pytest.raises(InputError, match=r"damaged|not a graph folder"):
            use(Graph(copy))
    use(Graph(copy))


def test_a_killed_import_leaves_the_old_graph_and_the_next_clears_up(tables, tmp_path):
    old = write_graph(plain_graph(), tmp_path / "out/graph")
    arguments = ["import", "--nodes", tables[0], "--edges", tables[1], "--out", old.path]
    with subprocess.Popen([sys.executable, "-c", STALLING, *arguments], stdout=subprocess.PIPE) as importer:
        assert importer.stdout.readline() == b"written\n"
        importer.kill()
    assert (Graph(old.path).id, len(list(old.path.parent.iterdir()))) == (old.id, 2)
    assert len(import_graph(*tables, old.path).graph) == 2000
    assert list(old.path.parent.iterdir()) == [old.path]


def test_a_running_commands_draft_is_not_cleared_up(tmp_path):
    with scratch_in(tmp_path) as first, scratch_in(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second}


@pytest.mark.parametrize("command", ["import", "score", "synth", "partition"])
def test_on_a_full_disk_a_command_fails_and_leaves_nothing(graph, model, tables, tmp_path, command):
    out = tmp_path / "out"
    run = {
        "import": lambda: import_graph(*tables, out / "graph"),
        "score": lambda: score_graph(model, graph, out / "scores.parquet"),
        "synth": lambda: synthesize(out, nodes=2000, edges=8000),
        "partition": lambda: partition(graph, 2, out / "parts"),
    }[command]
    with pytest.raises(OSError, match=r"too large|written"), full_disk(os.getpid(), room=1000):
        run()
    assert not list(out.glob("*"))
