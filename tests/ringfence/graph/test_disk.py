import io
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ringfence.graph.contents import DECISION
from ringfence.graph.disk import Spill, chunks, release, save
from ringfence.tables.graphs import import_graph

DTYPES = st.sampled_from([np.dtype("i1"), np.dtype("f4"), np.dtype("u8"), DECISION])


@given(arrays(DTYPES, array_shapes(max_dims=2, min_side=0)), st.integers(1, 4))
def test_saving_in_pieces_writes_what_numpy_does(tmp_path_factory, array, rows):
    path = tmp_path_factory.getbasetemp() / "pieces.npy"
    save(path, array, len(array), chunks(np.asfortranarray(array), rows))
    np.save(expected := io.BytesIO(), array)
    assert path.read_bytes() == expected.getvalue()


def test_a_spill_leaves_no_file_and_can_be_read_again_once_released(tmp_path):
    with Spill(tmp_path, np.int32) as spill:
        for piece in np.split(np.arange(5000), [0, 7]):
            spill.append(piece)
        mapped = spill.mapped()
        assert not list(tmp_path.iterdir())
    release(mapped[3:])
    np.testing.assert_array_equal(mapped, np.arange(5000))


def test_releasing_keeps_the_changes_to_another_mapping(tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros(9))
    changed = np.load(tmp_path / "zeros.npy", mmap_mode="c")
    changed[0] = 1
    release(changed)
    assert changed[0] == 1


@pytest.mark.parametrize(("features", "edges"), [(400, 20_000), (2, 1_000_000)])
def test_an_imports_arrays_do_not_grow_with_its_features_or_edges(tmp_path, monkeypatch, features, edges):
    monkeypatch.setattr("ringfence.tables.files.BATCH_CELLS", 2**16)
    monkeypatch.setattr("ringfence.graph.lists._CHUNK", 2**14)
    monkeypatch.setattr("ringfence.graph.sorting._MARKS", 64)
    monkeypatch.setattr("ringfence.graph.disk.CHUNK_BYTES", 2**16)
    random, nodes, files = np.random.default_rng(0), 5000, (tmp_path / "n.parquet", tmp_path / "e.parquet")
    pl.DataFrame(random.random((nodes, features))).with_row_index("id").write_parquet(files[0])
    pl.DataFrame(random.integers(nodes, size=(edges, 2)), ["src", "dst"]).write_parquet(files[1])

    tracemalloc.start()
    try:
        graph = import_graph(*files, tmp_path / "graph").graph
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < graph.values.nbytes + graph.members.nbytes
