import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.errors import InputError
from ringfence.graph import build, lists
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges
from ringfence.graph.folder import Graph
from ringfence.graph.keys import category_code, link_key, node_key
from ringfence.graph.partitioning import partition
from tests.graphs import plain_graph


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), edges=st.integers(0, 300))
def test_each_list_holds_its_distinct_neighbours_in_hash_order(tmp_path, monkeypatch, seed, edges):
    monkeypatch.setattr(lists, "_CHUNK", 16)
    monkeypatch.setattr("ringfence.graph.sorting._MARKS", 4)
    contents = plain_graph(30, edges, seed=seed)
    graph, given_edges = write_graph(contents, tmp_path / "graph"), contents.structure
    triples = list(zip(given_edges.src, given_edges.dst, given_edges.relation, strict=True))
    for number in range(60):
        row, relation = divmod(number, 2)
        others = {a + b - row for a, b, r in triples if r == relation and row in (a, b) and a != b}
        expected = sorted(others, key=lambda other, row=row: node_key(f"n{row}") ^ node_key(f"n{other}"))
        assert graph.members[graph.offsets[number] : graph.offsets[number + 1]].tolist() == expected


def test_edges_given_twice_or_reversed_make_the_same_graph(tmp_path):
    contents = plain_graph()
    once = contents.structure
    both_ways = Edges(
        np.r_[once.src, once.dst, 3], np.r_[once.dst, once.src, 3], np.r_[once.relation, once.relation, 0]
    )
    assert (
        write_graph(contents, tmp_path / "a").id
        == write_graph(replace(contents, structure=both_ways), tmp_path / "b").id
    )


def test_ids_are_found_as_the_text_they_are(tmp_path):
    ids = ["007", "7", "7.0", "1e5", "NA", "a:b", "{x}", "é"]
    graph = write_graph(replace(plain_graph(8, 10), ids=pa.array(ids)), tmp_path / "graph")
    assert graph.rows([*ids, "07", "e"]).tolist() == [*range(8), -1, -1]


def test_the_hashes_in_stored_formats_never_change():
    assert (node_key("a"), link_key("card", "a"), category_code("a")) == (
        16629034431890738719,
        2962619604329005368,
        15124018.0,
    )


def test_a_failed_write_leaves_the_old_graph_and_no_litter(tmp_path, monkeypatch):
    old = write_graph(plain_graph(), tmp_path / "out/graph")

    def full_disk(path):
        raise OSError("No space left on device")

    monkeypatch.setattr(build, "checksum", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_graph(plain_graph(seed=1), old.path)
    assert Graph(old.path).id == old.id
    assert [path.name for path in old.path.parent.iterdir()] == ["graph"]


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    graph = write_graph(plain_graph(), tmp_path / "graph")
    (graph.path / "scores.csv").write_text("precious")
    with pytest.raises(InputError, match="would be lost"):
        write_graph(plain_graph(), graph.path)


def test_a_newer_format_a_cut_file_and_a_plain_folder_are_each_named(tmp_path):
    path = write_graph(plain_graph(), tmp_path / "graph").path
    (path / "members.npy").write_bytes(b"short")
    with pytest.raises(InputError, match=r"members\.npy is missing or damaged"):
        Graph(path)
    (path / "manifest.json").write_text(json.dumps({"ringfence_graph": 99}))
    with pytest.raises(InputError, match="format 99"):
        Graph(path)
    with pytest.raises(InputError, match="not a graph folder"):
        Graph(tmp_path)
    with pytest.raises(InputError, match="Nothing is there"):
        Graph(tmp_path / "absent")


def test_a_partition_is_told_from_a_graph(tmp_path):
    parts = partition(write_graph(plain_graph(), tmp_path / "graph"), 2, tmp_path / "parts")
    with pytest.raises(InputError, match="is a partition, which only `ringfence train` reads"):
        Graph(parts.path)
