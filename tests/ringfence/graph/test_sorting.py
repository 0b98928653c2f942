import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringfence.graph import sorting
from ringfence.graph.sorting import sort_distinct

RECORD = np.dtype([("a", np.int64), ("b", np.uint64), ("c", np.int32), ("piece", np.int8)])
KEYS = st.tuples(st.integers(-2, 2), st.sampled_from([0, 1, 2**63, 2**64 - 1]), st.integers(0, 3))


@given(st.lists(st.lists(KEYS, max_size=20), max_size=6), st.integers(1, 5))
def test_records_come_in_order_and_the_first_of_equals_is_kept(tmp_path, monkeypatch, pieces, marks):
    monkeypatch.setattr(sorting, "_MARKS", marks)
    rows = [[(*key, number) for key in piece] for number, piece in enumerate(pieces)]
    in_order = sort_distinct((np.array(piece, RECORD) for piece in rows), RECORD, tmp_path, by="abc")
    firsts = {row[:3]: row for piece in reversed(rows) for row in piece}
    assert [row for piece in in_order for row in piece.tolist()] == sorted(firsts.values())


@pytest.mark.parametrize(
    "values",
    [np.arange(50_000), np.arange(50_000) % 5000, np.random.default_rng(0).zipf(1.1, 50_000)],
    ids=["sorted", "each piece alike", "skewed"],
)
def test_no_piece_is_much_larger_than_those_given(tmp_path, values):
    pieces = list(sort_distinct(np.split(values, 10), np.int64, tmp_path))
    np.testing.assert_array_equal(np.concatenate(pieces), np.unique(values))
    assert max(map(len, pieces)) < 6000
