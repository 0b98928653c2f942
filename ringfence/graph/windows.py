"""Reads nodes as they are now: their values, their degrees and a window of each of their lists.

Which entries make a window is said once, in arithmetic that holds for numbers and for tensors alike. A GPU
broadcasts it over a batch, and the CPU runs it in a compiled loop.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import NDArray
from torch import Tensor

from ringfence.compiled import compiled, prefetch

Array = Any  # A NumPy array, or a tensor on a GPU.

FROM_START, FROM_END, FROM_ANYWHERE = range(3)  # Where in its list a window starts.
BITS = 31
AHEAD = 32  # Rows of a large graph that are on their way from memory at any time.
LINE = 16  # Values or members in a cache line.


class Lists(NamedTuple):
    """A folder's arrays, where sampling runs."""

    values: Array  # [nodes, columns] float32
    offsets: Array  # [nodes * relations + 1] int64
    members: Array  # int32, and never empty.
    labels: Array  # [nodes] int16


def as_array(tensor: Tensor) -> Array:
    """NumPy's calls cost less than torch's."""
    return tensor if tensor.is_cuda else np.ascontiguousarray(tensor.numpy())


def as_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array


@register_jitable
def scatter(keys: Any) -> Any:
    """Hashes int64 keys to numbers of `BITS` bits. The products wrap around."""
    mixed = keys * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 32)) * 0x5851F42D4C957F2D
    return (mixed >> 32) & ((1 << BITS) - 1)


@register_jitable
def _entry(order: int, key: Any, degree: Any, slot: Any) -> Any:
    """Where in its list a window's `slot` is, if `slot < degree`. A random window goes round to the head."""
    if order == FROM_START:
        return slot
    if order == FROM_END:
        return degree - 1 - slot
    place = (scatter(key) * degree >> BITS) + slot
    return place - degree * (place >= degree)


def read(lists: Lists, k: int, order: int, rows: Array, keys: Array) -> tuple[Array, ...]:
    """Values, int64 labels and float32 degrees; unless k is 0, [n, relations, k] neighbours and their mask.

    A random window follows its row's key plus the number of its relation.
    """
    if isinstance(rows, Tensor):
        return _broadcast(lists, k, order, rows, keys)
    values, offsets, members, labels = lists
    nodes = _nodes(values, offsets, labels, rows)
    return nodes + _windows(offsets, members, nodes[2].shape[1], k, order, rows, keys) if k else nodes


def _broadcast(lists: Lists, k: int, order: int, rows: Tensor, keys: Tensor) -> tuple[Tensor, ...]:
    values, offsets, members, labels = lists
    starts, ends = (each.view(len(values), -1).index_select(0, rows) for each in (offsets[:-1], offsets[1:]))
    degrees = ends - starts
    nodes = values.index_select(0, rows), labels.take(rows).long(), degrees.float()
    if not k:
        return nodes
    relations, slots = (torch.arange(count, device=rows.device) for count in (degrees.shape[1], k))
    keys, degrees = (keys[:, None] + relations)[..., None], degrees[..., None]
    entries = starts[..., None] + _entry(order, keys, degrees, slots)
    return *nodes, members.take(entries.clamp_(0, len(members) - 1)), slots < degrees


@compiled()
def _nodes(
    values: NDArray[np.float32],
    offsets: NDArray[np.int64],
    labels: NDArray[np.int16],
    rows: NDArray[np.int64],
) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.float32]]:
    relations = (len(offsets) - 1) // len(values)
    own = np.empty((len(rows), values.shape[1]), np.float32)
    classes = np.empty(len(rows), np.int64)
    degrees = np.empty((len(rows), relations), np.float32)
    for at, row in enumerate(rows):
        if not 0 <= row < len(values):
            raise IndexError("A node is not a row of the graph.")
        coming = rows[min(at + AHEAD, len(rows) - 1)]
        prefetch(offsets, coming * relations)
        prefetch(labels, coming)
        for column in range(0, values.shape[1], LINE):
            prefetch(values, coming * values.shape[1] + column)
        prefetch(values, (coming + 1) * values.shape[1] - 1)
        for column in range(values.shape[1]):
            own[at, column] = values[row, column]
        classes[at] = labels[row]
        for relation in range(relations):
            number = row * relations + relation
            degrees[at, relation] = offsets[number + 1] - offsets[number]
    return own, classes, degrees


@compiled()
def _windows(
    offsets: NDArray[np.int64],
    members: NDArray[np.int32],
    relations: int,
    k: int,
    order: int,
    rows: NDArray[np.int64],
    keys: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    neighbours = np.empty((len(rows), relations, k), np.int64)
    mask = np.empty((len(rows), relations, k), np.bool_)
    for at, row in enumerate(rows):
        for relation in range(relations):
            start, end = offsets[row * relations + relation], offsets[row * relations + relation + 1]
            if start < 0 or end > len(members):
                raise IndexError("The graph's offsets are damaged.")
            key = keys[at] + relation
            for slot in range(k):
                mask[at, relation, slot] = present = slot < end - start
                neighbours[at, relation, slot] = present * (start + _entry(order, key, end - start, slot))
            prefetch(members, neighbours[at, relation, 0])
            prefetch(members, neighbours[at, relation, max(min(k, end - start) - 1, 0)])
    flat = neighbours.reshape(-1)  # So far these are places in `members`, which have had time to arrive.
    for place in range(len(flat)):
        flat[place] = members[np.uint64(flat[place])]
    return neighbours, mask
