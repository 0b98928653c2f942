"""The sampler's few operations. torch runs them on a GPU, and NumPy, with its cheaper calls, on the CPU."""

from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = Any  # A NumPy array, or a tensor on a GPU.


def as_array(tensor: Tensor) -> Array:
    return tensor if tensor.is_cuda else tensor.numpy()


def as_tensor(array: Array, dtype: Literal["float32", "int64"] | None = None) -> Tensor:
    if isinstance(array, np.ndarray):
        return torch.from_numpy(np.asarray(array, dtype))
    return torch.as_tensor(array, dtype=dtype and getattr(torch, dtype))


def take(table: Array, rows: Array) -> Array:
    return table.take(rows, axis=0) if isinstance(table, np.ndarray) else table.index_select(0, rows)


def pick(entries: Array, places: Array) -> Array:
    """`entries[places]`, with an arbitrary entry for a place that does not exist."""
    if isinstance(entries, np.ndarray):
        return entries.take(places, mode="clip")
    return entries.take(places.clamp(0, len(entries) - 1))


def windows(firsts: Array, k: int, step: int = 1) -> Array:
    """[..., k] places from each of `firsts` on."""
    library: Any = np if isinstance(firsts, np.ndarray) else torch
    return firsts[..., None] + library.arange(0, k * step, step, device=firsts.device)


def prefixes(counts: Array, k: int) -> Array:
    """[..., k] masks of the first `counts` slots."""
    if isinstance(counts, np.ndarray):
        return _every_prefix(k).take(counts, axis=0, mode="clip")
    return torch.arange(k, device=counts.device) < counts[..., None]


@cache
def _every_prefix(k: int) -> NDArray[np.bool_]:
    return np.tri(k + 1, k, -1, dtype=bool)
