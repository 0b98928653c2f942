import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ringfence.graph.windows import FROM_ANYWHERE, FROM_END, FROM_START, Lists, read


def lists_of(degrees, columns=2):
    """Each member is its own place, so a window shows where it was read."""
    offsets, nodes = np.concatenate([[0], np.cumsum(degrees)]), len(degrees)
    values = np.arange(nodes * columns, dtype=np.float32).reshape(nodes, columns)
    return Lists(
        values, offsets, np.arange(max(offsets[-1], 1), dtype=np.int32), np.arange(nodes, dtype="i2")
    )


DEGREES = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=6)


@given(
    DEGREES,
    st.integers(0, 3),
    st.integers(0, 6),
    st.sampled_from([FROM_START, FROM_END, FROM_ANYWHERE]),
    st.integers(0, 2**62),
)
def test_tensors_as_a_gpu_holds_them_give_what_the_compiled_loop_does(degrees, columns, k, order, salt):
    lists, rows = lists_of(degrees, columns), np.arange(2 * len(degrees))[::-1] // 2
    looped = list(read(lists, k, order, rows, rows + salt))
    tensors = Lists(*map(torch.from_numpy, lists)), k, order, torch.tensor(rows), torch.tensor(rows + salt)
    broadcast = [each.numpy() for each in read(*tensors)]
    for answer in (looped, broadcast) if k else ():
        assert np.isin(answer[3], lists.members).all()
        answer[3] = np.where(answer[4], answer[3], -1).astype(np.int64)
    for one, other in zip(looped, broadcast, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(("order", "expected"), [(FROM_START, [2, 3, 4]), (FROM_END, [6, 5, 4])])
def test_a_fixed_window_is_the_head_of_a_list_or_its_latest(order, expected):
    row = np.array([1])
    assert read(lists_of([[2], [5]]), 3, order, row, row)[3].ravel().tolist() == expected


def test_random_windows_of_consecutive_keys_start_evenly_and_apart_for_each_relation():
    keys = 2 * np.arange(49_000)
    windows = read(lists_of([[7, 7]]), 3, FROM_ANYWHERE, np.zeros_like(keys), keys)[3] % 7
    np.testing.assert_array_equal(windows, (windows[..., :1] + np.arange(3)) % 7)
    np.testing.assert_allclose(np.bincount(7 * windows[:, 0, 0] + windows[:, 1, 0]), 1000, rtol=0.15)


@pytest.mark.parametrize("row", [-1, 2, 2**40])
def test_a_row_outside_the_graph_is_refused(row):
    with pytest.raises(IndexError, match="not a row"):
        read(lists_of([[2], [5]]), 3, FROM_START, np.array([row]), np.array([0]))


@pytest.mark.parametrize("offsets", [[-9, 2, 7], [0, 2**40, 7]])
def test_damaged_offsets_are_not_followed(offsets):
    with pytest.raises(IndexError, match="damaged"):
        read(
            lists_of([[2], [5]])._replace(offsets=np.array(offsets)),
            3,
            FROM_START,
            np.arange(2),
            np.arange(2),
        )
