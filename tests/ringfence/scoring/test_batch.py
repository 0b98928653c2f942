from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ringfence.errors import InputError, MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.scoring import batch
from ringfence.scoring.batch import score_graph
from ringfence.scoring.scorer import score_nodes
from tests.fits import quick, with_split
from tests.graphs import plain_graph
from training.fitting import fit

ODD_IDS = ["007", 'a,"b"', "é\nx", "-5", "=1+1", "@me"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    contents = with_split(plain_graph())
    ids = pa.array(ODD_IDS + contents.ids.to_pylist()[len(ODD_IDS) :])
    graph = write_graph(replace(contents, ids=ids), tmp_path_factory.mktemp("batch") / "graph")
    return fit(graph, quick(), split="s").model, graph


def test_parquet_holds_every_id_and_its_score_with_all_labels_visible(trained, tmp_path, monkeypatch):
    model, graph = trained
    monkeypatch.setattr(batch, "ROWS_PER_WRITE", 64)
    flagged = score_graph(model, graph, tmp_path / "new" / "scores.parquet")
    table = pd.read_parquet(tmp_path / "new" / "scores.parquet")
    assert list(table) == ["node_id", "score"]
    assert table["node_id"].tolist() == graph.ids.to_pylist()
    np.testing.assert_array_equal(
        table["score"], score_nodes(model, FolderSource(graph), np.arange(200))[:, 1]
    )
    assert flagged == (table["score"] >= model.threshold).sum() > 0


def test_csv_keeps_ids_as_text_and_never_as_formulas(trained, tmp_path):
    score_graph(*trained, tmp_path / "scores.CSV")
    ids = pd.read_csv(tmp_path / "scores.CSV", dtype=str)["node_id"].tolist()
    assert ids[: len(ODD_IDS)] == [*ODD_IDS[:4], "'=1+1", "'@me"]


def test_more_classes_add_the_class_and_each_probability(tmp_path):
    contents = plain_graph()
    labels = np.digitize(np.nan_to_num(contents.values[:, 0]), [-0.3, 0.6]).astype(np.int16)
    schema = replace(contents.schema, classes=("low", "mid", "high"))
    graph = write_graph(replace(contents, schema=schema, labels=labels), tmp_path / "graph")
    score_graph(fit(graph, quick()).model, graph, tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv")
    assert (table["class"] == np.array(schema.classes)[labels]).mean() > 0.9
    assert table["score"].equals(table[["p_low", "p_mid", "p_high"]].max(axis=1))


def test_a_refusal_leaves_the_old_file_as_it_was(trained, tmp_path):
    model, graph = trained
    out = tmp_path / "out" / "scores.csv"
    out.parent.mkdir()
    out.write_text("old")
    with pytest.raises(MismatchError, match="relation 'a'"):
        score_graph(model, write_graph(plain_graph(relations=("c",)), tmp_path / "other"), out)
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        score_graph(model, graph, out.with_suffix(".xlsx"))
    assert [file.read_text() for file in out.parent.iterdir()] == ["old"]
