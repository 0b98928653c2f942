"""What a release stored opens whole, and scores as it did. `make.py` wrote the archive."""

import json
import shutil
import tarfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from model_registry import pyfunc
from ringfence.errors import ConflictError
from ringfence.graph.folder import Graph
from ringfence.graph.partition import Partition
from ringfence.graph.partition_source import open_source
from ringfence.graph.writes import LabelWrite
from ringfence.models.model import Model
from ringfence.scoring.live import score_ids
from ringfence.scoring.scorer import score_nodes
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from ringfence.tables.rows import RowReader
from tests.ranks import on_ranks
from training.config import TrainConfig

CASES = ["graph", "classes", "transfers", "transactions"]
MODELS = [*((case, "blend") for case in CASES), ("graph", "grand")]
ERASED = ["n3", "n5"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("v1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def store(released, case, tmp_path):
    shutil.copytree(released / case / "home", tmp_path / "home")
    with Store() as opened:
        yield opened


def recorded(folder):
    return json.loads((folder / "recorded.json").read_text())


def assert_as_recorded(probabilities, expected):
    np.testing.assert_allclose(probabilities, list(expected.values()), rtol=0, atol=1e-5)


def folder_scores(graph, model, ids):
    source = open_source(graph)
    return score_nodes(model, source, source.locate(list(ids))[0])


def assert_store_as_recorded(store, folder, kind="blend"):
    expected = recorded(folder)["store"][kind]
    scores = score_ids(store, Model.load(folder / kind), [*expected, *ERASED])
    assert scores.found.tolist() == [True] * len(expected) + [False] * len(ERASED)
    assert_as_recorded(scores.probabilities, expected)


@pytest.mark.parametrize(("case", "kind"), MODELS)
def test_a_graph_folder_and_a_model_give_their_recorded_scores(released, case, kind):
    graph, model = Graph(released / case / "graph"), Model.load(released / case / kind)
    graph.verify()
    assert model.lineage.graph_id == graph.id
    assert model.reference is not None
    assert TrainConfig.from_dict(model.lineage.settings).model == kind  # As `retrain` reads them.
    expected = recorded(released / case)["folder"][kind]
    assert_as_recorded(folder_scores(graph, model, expected), expected)


@pytest.mark.parametrize(("case", "kind"), MODELS)
def test_a_store_gives_its_recorded_scores(released, store, case, kind):
    assert_store_as_recorded(store, released / case, kind)


@pytest.mark.parametrize("case", CASES)
def test_a_store_keeps_its_live_writes_through_an_export_and_a_publish(released, store, case, tmp_path):
    with pytest.raises(ConflictError, match="lacks live writes"):
        publish(Graph(released / case / "graph"), store)
    exported, expected = export(store, tmp_path / "exported"), recorded(released / case)["store"]["blend"]
    assert_as_recorded(folder_scores(exported, Model.load(released / case / "blend"), expected), expected)
    publish(exported, store)
    assert_store_as_recorded(store, released / case)


@pytest.mark.parametrize("case", CASES)
def test_a_store_knows_its_last_rows_and_its_tombstones_when_they_are_sent_again(released, store, case):
    reader, rows = RowReader(store.generation().schema), recorded(released / case)["last rows"]
    store.write(reader.edges(rows["edges"]) if "edges" in rows else reader.transactions(rows["transactions"]))
    store.write([LabelWrite(node, "1", 0, 0) for node in ERASED])
    assert_store_as_recorded(store, released / case)


@pytest.mark.parametrize("case", ["graph"])
def test_the_script_in_a_registered_version_still_finds_what_it_imports(released, store, case, tmp_path):
    folder = pyfunc.save_pyfunc(Model.load(released / case / "blend"), tmp_path)
    (script,) = folder.glob("*.py")
    shutil.copy(Path(__file__).with_name("v1-pyfunc.txt"), script)
    loaded = mlflow.pyfunc.load_model(str(folder))
    for place, source in {"folder": str(released / case / "graph"), "store": ""}.items():
        expected = recorded(released / case)[place]["blend"]
        scores = loaded.predict(pd.DataFrame({"node_id": list(expected)}), {"source": source})["score"]
        assert_as_recorded(np.column_stack([1 - scores, scores]), expected)


def scores_from_parts(ranks, released):
    return {
        case: folder_scores(
            Partition(released / case / "parts", ranks),
            Model.load(released / case / "blend"),
            recorded(released / case)["folder"]["blend"],
        )
        for case in CASES
    }


def test_a_partition_gives_the_recorded_scores_on_every_rank(released):
    for scores in on_ranks(2, scores_from_parts, released):
        for case in CASES:
            assert_as_recorded(scores[case], recorded(released / case)["folder"]["blend"])
