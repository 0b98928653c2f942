"""The sampler's few operations. torch runs them on a GPU, and NumPy, with its cheaper calls, on the CPU."""

from functools import cache, lru_cache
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
    if isinstance(firsts, np.ndarray):
        places = firsts.repeat(k)  # Flat, since NumPy broadcasts slowly along so short an axis.
        places += _steps(firsts.size, k, step)
        return places.reshape(*firsts.shape, k)
    return firsts[..., None] + torch.arange(0, k * step, step, device=firsts.device)


def wrapped(places: Array, room: Array, lengths: Array) -> Array:
    """Windows [..., k] that go on at the start of their lists after `room` places."""
    k = places.shape[-1]
    if isinstance(places, np.ndarray):
        back = lengths.repeat(k).reshape(places.shape)
        back *= _every_suffix(k).take(room, axis=0, mode="clip")
        return np.subtract(places, back, out=back)
    return places - lengths[..., None] * ~prefixes(room, k)


def prefixes(counts: Array, k: int) -> Array:
    """[..., k] masks of the first `counts` slots."""
    if isinstance(counts, np.ndarray):
        return _every_prefix(k).take(counts, axis=0, mode="clip")
    return torch.arange(k, device=counts.device) < counts[..., None]


@cache
def _every_prefix(k: int) -> NDArray[np.bool_]:
    return np.tri(k + 1, k, -1, dtype=bool)


@cache
def _every_suffix(k: int) -> NDArray[np.int64]:
    return (~_every_prefix(k)).astype(np.int64)


@lru_cache(4)
def _steps(count: int, k: int, step: int) -> NDArray[np.int64]:
    return np.tile(np.arange(0, k * step, step), count)
