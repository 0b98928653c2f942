import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from ringfence.errors import InputError
from ringfence.tables import synth
from ringfence.tables.synth import synthesize


def read(folder):
    return pl.read_parquet(folder / "nodes.parquet"), pl.read_parquet(folder / "edges.parquet")


def test_it_imports_with_the_size_asked_for_hubs_and_few_labels(desk, monkeypatch):
    monkeypatch.setattr(synth, "_CHUNK", 10_000)
    synthesize(desk.folder, nodes=5000, edges=40_000)
    imported = desk.graph(desk.folder / "nodes.parquet", desk.folder / "edges.parquet")
    graph, degrees = imported.graph, np.diff(imported.graph.offsets)
    assert (graph.values.shape, graph.edge_counts, imported.warnings) == ((5000, 32), {"edge": 40_000}, ())
    assert degrees.max() > 50 * np.median(degrees)
    assert (graph.labels == 1).sum() >= 36
    assert (graph.labels == -1).mean() > 0.7


def test_a_seed_gives_the_same_files(tmp_path):
    def make(seed):
        synthesize(tmp_path, nodes=100, edges=2475, features=1, seed=seed)
        return [file.read_bytes() for file in sorted(tmp_path.glob("*.parquet"))]

    assert make(1) == make(1) != make(2)


def test_a_forest_on_node_features_alone_is_clearly_worse_than_with_neighbours(tmp_path):
    synthesize(tmp_path, nodes=5000, edges=50_000)
    nodes, edges = read(tmp_path)
    own = nodes.drop("id", "label").to_numpy()
    near, far = np.r_[edges["src"], edges["dst"]], np.r_[edges["dst"], edges["src"]]
    sums = np.zeros_like(own)
    np.add.at(sums, near, own[far])
    degrees = np.bincount(near, minlength=len(own)).clip(min=1)[:, None]
    known, labels = nodes["label"].is_not_null().to_numpy(), nodes["label"].drop_nulls().to_numpy()

    def precision(inputs):
        forest = RandomForestClassifier(60, random_state=0)
        scores = cross_val_predict(forest, inputs[known], labels, cv=3, method="predict_proba")
        return average_precision_score(labels, scores[:, 1])

    assert precision(np.c_[own, sums / degrees, degrees]) > precision(own) + 0.2


def test_it_refuses_impossible_sizes_and_other_peoples_files(tmp_path):
    with pytest.raises(InputError, match="--edges must be from 0 to 2,475"):
        synthesize(tmp_path, nodes=100, edges=10_000)
    pl.DataFrame({"id": [1]}).write_parquet(tmp_path / "nodes.parquet")
    with pytest.raises(InputError, match="would be lost"):
        synthesize(tmp_path, nodes=100, edges=10)
