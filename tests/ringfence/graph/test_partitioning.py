from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges, Links
from ringfence.graph.folder import Graph
from ringfence.graph.partition import Partition
from ringfence.graph.partitioning import partition
from ringfence.graph.ranks import Ranks
from ringfence_cli.main import app
from tests.graphs import plain_graph, transactions_graph, transfers_graph


@pytest.fixture
def graph(tmp_path):
    return write_graph(plain_graph(2000, 8000), tmp_path / "graph")


def test_a_rank_maps_only_its_share_of_the_features_and_lists(graph, tmp_path):
    for parts in (1, 2, 4):
        partition(graph, parts, tmp_path / "parts")
        held = [Partition(tmp_path / "parts", Ranks(rank, parts)) for rank in range(parts)]
        for name in ("values", "members"):
            sizes = [part.array(name).nbytes for part in held]
            assert sum(sizes) == graph.array(name).nbytes
            assert max(sizes) <= 1.2 * sum(sizes) / parts


@pytest.mark.parametrize("contents", [plain_graph(), transfers_graph(), transactions_graph()])
def test_the_size_of_a_chunk_changes_no_file(contents, tmp_path, monkeypatch):
    graph = write_graph(contents, tmp_path / "graph")
    partition(graph, 2, tmp_path / "at once")
    monkeypatch.setattr("ringfence.graph.partitioning._CHUNK", 7)
    partition(graph, 2, tmp_path / "chunked")
    assert (tmp_path / "at once/manifest.json").read_text() == (
        tmp_path / "chunked/manifest.json"
    ).read_text()


def cliques():
    src, dst = np.nonzero(np.arange(400)[:, None] // 10 == np.arange(400) // 10)
    return replace(plain_graph(400), structure=Edges(src, dst, np.zeros(len(src), np.int16)))


def towns():
    contents, rows = transactions_graph(400), np.arange(400, dtype=np.uint64)
    return replace(
        contents, structure=Links(contents.structure.times, np.c_[1 + rows // 5, 999 + rows // 20])
    )


@pytest.mark.parametrize("make", [cliques, towns])
def test_metis_keeps_neighbours_together(make, tmp_path):
    pytest.importorskip("dgl")
    graph = write_graph(make(), tmp_path / "graph")
    hashed, metis = (partition(graph, 4, tmp_path / "parts", method=each) for each in ("hash", "metis"))
    assert hashed.cut == pytest.approx(0.75, abs=0.06)
    assert metis.cut < 0.05
    assert max(metis.nodes) <= 110


@pytest.mark.parametrize(
    ("parts", "fault"), [(0, "from 1 to"), (10**9, "from 1 to"), (1000, "too few nodes")]
)
def test_an_impossible_number_of_parts_is_refused(graph, tmp_path, parts, fault):
    with pytest.raises(InputError, match=fault):
        partition(graph, parts, tmp_path / "parts")
    assert not (tmp_path / "parts").exists()


def test_a_partition_never_replaces_a_graph(graph):
    with pytest.raises(InputError, match="would be lost"):
        partition(graph, 2, graph.path)
    Graph(graph.path).verify()


def test_a_rank_says_what_is_wrong_with_its_folder(graph, tmp_path):
    parts = partition(graph, 2, tmp_path / "parts").path
    (parts / "part-1.values.npy").unlink()
    for path, ranks, fault in [
        (graph.path, Ranks(0, 2), "not a partitioned graph"),
        (parts, Ranks(0, 3), "has 2 parts"),
        (parts, Ranks(1, 2), "part-1.values.npy is missing"),
    ]:
        with pytest.raises(InputError, match=fault):
            Partition(path, ranks)


def test_the_command_writes_beside_the_graph(graph, tmp_path):
    result = CliRunner().invoke(app, ["partition", str(graph.path), "--parts", "2"], catch_exceptions=False)
    assert "2 parts" in result.stdout
    assert Partition(tmp_path / "graph.parts", Ranks(1, 2)).id == graph.id
