import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringfence.graph import sorting
from ringfence.graph.sorting import sort_distinct

RECORD = np.dtype([("a", np.int64), ("b", np.uint64), ("c", np.int32), ("sum", np.float32)])
KEYS = st.tuples(st.integers(-2, 2), st.sampled_from([0, 1, 2**63, 2**64 - 1]), st.integers(0, 3))


@given(st.lists(st.lists(KEYS, max_size=20), max_size=6), st.integers(1, 5))
def test_records_come_in_order_and_once_each(tmp_path, monkeypatch, pieces, marks):
    monkeypatch.setattr(sorting, "_MARKS", marks)
    records = (np.array([(a, b, c, a + c) for a, b, c in piece], RECORD) for piece in pieces)
    found = [row for piece in sort_distinct(records, RECORD, tmp_path, by="abc") for row in piece.tolist()]
    assert found == sorted({(a, b, c, a + c) for piece in pieces for a, b, c in piece})


@pytest.mark.parametrize(
    "values",
    [np.arange(50_000), np.arange(50_000) % 5000, np.random.default_rng(0).zipf(1.1, 50_000)],
    ids=["sorted", "each piece alike", "skewed"],
)
def test_no_piece_is_much_larger_than_those_given(tmp_path, values):
    pieces = list(sort_distinct(np.split(values, 10), np.int64, tmp_path))
    np.testing.assert_array_equal(np.concatenate(pieces), np.unique(values))
    assert max(map(len, pieces)) < 6000
