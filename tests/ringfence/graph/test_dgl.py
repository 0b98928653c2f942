import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from typer.testing import CliRunner

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from ringfence.graph.dgl import read_dgl, to_dgl, write_dgl
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.tables.dgl_graphs import import_dgl
from ringfence.tables.options import ImportOptions
from ringfence_cli.main import app
from tests.fits import with_split
from tests.graphs import plain_graph, transactions_graph, transfers_graph
from tests.subgraphs import assert_same, seen

dgl = pytest.importorskip("dgl")


def path_of_four(**fields):
    """With a self loop, and with one edge in both directions."""
    graph = dgl.graph(([0, 1, 1, 2, 2], [1, 0, 2, 3, 2]))
    for name, value in ({"feature": np.arange(8.0).reshape(4, 2), "label": [0, 1, 0, 1]} | fields).items():
        if value is not None:
            graph.ndata[name] = torch.tensor(value)
    return graph


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ([0, 1, 0, 1], [0, 1, 0, 1]),
        ([[1, 0], [0, 1], [0, 0], [0, 1]], [0, 1, -1, 1]),  # T-Finance's are one-hot.
        ([[0], [2], [-1], [1]], [0, 2, -1, 1]),
        ([0.0, 1.0, np.nan, 1.0], [0, 1, -1, 1]),
        ([False, True, False, True], [0, 1, 0, 1]),
        (None, [-1] * 4),
    ],
)
def test_labels_are_read_in_each_published_form(label, expected, tmp_path):
    graph = import_dgl(path_of_four(label=label), tmp_path / "graph").graph
    assert graph.labels.tolist() == expected
    assert len(graph.schema.classes) == max(2, max(expected) + 1)


def test_a_file_like_gadbenchs_is_imported_with_its_splits(tmp_path):
    first = np.eye(4, dtype=np.uint8)
    masks = {"train_masks": first[:, :2], "val_masks": first[:, 1:3], "test_masks": first[:, 2:]}
    dgl.save_graphs(
        str(tmp_path / "file"), [path_of_four(**masks, train_mask=[True, True, False, False]).int()]
    )
    assert "4 nodes" in run(
        "import", "--dgl", tmp_path / "file", "--out", tmp_path / "graph", "--ignore", "f0"
    )
    graph = Graph(tmp_path / "graph")
    assert graph.ids.to_pylist() == ["0", "1", "2", "3"]
    assert graph.values.tolist() == [[1], [3], [5], [7]]
    assert graph.edge_counts == {"edge": 3}
    assert graph.splits["s1"].tolist() == [Part.NONE, Part.TRAIN, Part.VAL, Part.TEST]
    assert graph.splits["public"].tolist() == [Part.TRAIN, Part.TRAIN, Part.NONE, Part.NONE]


@pytest.mark.parametrize("relations", [("edge",), ("a", "b")])
def test_a_graph_comes_back_from_a_file_as_it_was(relations, tmp_path):
    ids = ["é", "007", *map(str, range(198))]
    contents = replace(with_split(plain_graph(relations=relations)), ids=pa.array(ids))
    graph = write_graph(contents, tmp_path / "graph")
    run("export", "--graph", graph.path, "--dgl", tmp_path / "file")
    back = import_dgl(tmp_path / "file", tmp_path / "back").graph
    assert back.schema == graph.schema
    assert_same(seen(FolderSource(back), ids), seen(FolderSource(graph), ids))
    np.testing.assert_array_equal(back.splits["s0"], graph.splits["s"])


def test_the_published_graph_is_exported_with_its_transfers_directions(tmp_path):
    contents = transfers_graph()
    run("publish", write_graph(contents, tmp_path / "graph").path)
    run("export", "--dgl", tmp_path / "file")
    src, dst = read_dgl(tmp_path / "file").edges(etype="in")
    sent = zip(contents.structure.src.tolist(), contents.structure.dst.tolist(), strict=True)
    assert sorted(zip(src.tolist(), dst.tolist(), strict=True)) == sorted((a, b) for a, b in sent if a != b)


@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        (path_of_four(feature=None), "no node field `feature`"),
        (path_of_four(feature=[[0.0], [np.inf], [0.0], [0.0]]), "Node 1 .* infinite"),
        (path_of_four(label=[0, 0.5, 1, 1]), "Node 1 .* label 0.5"),
        (path_of_four(label=[0, 1, 70_000, 1]), "Node 2 .* label 70000"),
        (path_of_four(label=[[1, 0], [1, 1], [0, 1], [1, 0]]), "Node 1 .* one-hot"),
        (path_of_four(train_mask=[1, 1, 0, 0], test_mask=[0, 1, 1, 1]), "Node 1 .* two masks"),
        (dgl.heterograph({("user", "rates", "item"): ([0], [0])}), "node types item, user"),
    ],
)
def test_a_graph_that_cannot_be_scored_is_refused(graph, fault, tmp_path):
    with pytest.raises(InputError, match=fault):
        import_dgl(graph, tmp_path / "graph")
    assert not (tmp_path / "graph").exists()


@pytest.mark.parametrize(
    ("options", "fault"), [({"ignore": ["f2"]}, "f0 to f1"), ({"label": "y"}, "--label")]
)
def test_an_option_that_would_do_nothing_is_refused(options, fault, tmp_path):
    with pytest.raises(InputError, match=fault):
        import_dgl(path_of_four(), tmp_path / "graph", options=ImportOptions(**options))


def test_a_wrong_file_is_neither_read_nor_overwritten(tmp_path):
    file = tmp_path / "file"
    dgl.save_graphs(str(file), [path_of_four()] * 2)
    with pytest.raises(InputError, match="holds 2 graphs"):
        read_dgl(file)
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        read_dgl(file)
    file.write_text("id,label")
    with pytest.raises(InputError, match="not a DGL graph file"):
        read_dgl(file)
    with pytest.raises(InputError, match="would be lost"):
        write_dgl(write_graph(plain_graph(), tmp_path / "graph"), file)


def test_transactions_have_no_dgl_form(tmp_path):
    with pytest.raises(InputError, match="shared keys"):
        to_dgl(write_graph(transactions_graph(), tmp_path / "graph"))


def test_without_dgl_only_metis_is_refused(tmp_path):
    script = """
import sys
sys.modules["dgl"] = None
from ringfence.graph.folder import Graph
from ringfence.graph.partitioning import partition
print(partition(Graph("graph"), 2, "parts").path)
partition(Graph("graph"), 2, "parts", method="metis")
"""
    write_graph(plain_graph(), tmp_path / "graph")
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "parts\n"
    assert "InputError: This needs DGL" in result.stderr
