"""Merges the repeats among sampled neighbours, so that each node is read and encoded once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.compiled import compiled

SPREAD = 0x1E3779B97F4A7C15  # Odd, and with no pattern, so that multiplying by it scatters row numbers.


def merge_repeats(
    neighbours: Tensor, mask: Tensor, near: Tensor, rare: bool = False
) -> tuple[Tensor, Tensor]:
    """The next level's nodes, and the `Hop.index` into them. A level is never empty: `near` lends a node.

    Repeats are left in if they are `rare`, since finding them would cost more than encoding them twice.
    """
    if neighbours.is_cuda:
        # Merging would stall on the host and change shapes; a GPU encodes the repeats for less.
        return neighbours.long().flatten(), torch.arange(mask.numel(), device=mask.device).view(mask.shape)
    nodes, index = merge_arrays(neighbours.numpy(), mask.numpy(), near.numpy(), rare)
    return torch.from_numpy(nodes), torch.from_numpy(index)


def merge_arrays(
    neighbours: NDArray[Any], mask: NDArray[np.bool_], near: NDArray[np.int64], rare: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`merge_repeats` for NumPy's arrays."""
    nodes, index = _distinct(np.ascontiguousarray(neighbours, np.int64).ravel(), mask.ravel(), not rare)
    return nodes if len(nodes) else near[:1], index.reshape(mask.shape)


@compiled("UniTuple(i8[::1], 2)(i8[::1], b1[::1], b1)")
def _distinct(
    nodes: NDArray[np.int64], present: NDArray[np.bool_], merge: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`np.unique` of those present, with its inverse, in the order first seen and through a hash table."""
    kept, index, count = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64), 0
    places = np.empty(len(nodes), np.uint32)
    for place in range(len(nodes)):
        kept[count], places[count], index[place] = nodes[place], place, count * present[place]
        count += present[place]
    if not merge:
        return kept[:count], index
    size = 1
    while size < 4 * count:
        size *= 2
    table, last = np.empty(size, np.int32), size - 1  # Each cell is where in `kept` a node is first seen.
    for cell in range(size):
        table[cell] = -1
    # Filled from the end, so that the next loop has no branch on whether a node is new, which is a toss-up.
    for seen in range(count - 1, -1, -1):
        table[kept[seen] & last] = seen
    distinct, numbers, found = np.empty(count, np.int64), np.empty(count, np.int32), 0
    for seen in range(count):
        node = kept[seen]
        cell = node & last
        while kept[np.uint32(table[cell])] != node:
            cell = (cell + (node * SPREAD >> 32 | 1)) & last
            if table[cell] < 0:
                table[cell] = seen
        first = np.uint32(table[cell])
        distinct[found], numbers[seen] = node, found
        index[places[seen]] = numbers[first]
        found += int(first == seen)
    return distinct[:found], index
