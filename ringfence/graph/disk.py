"""Arrays that may be too large for memory, and so are written and read a piece at a time."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

CHUNK_BYTES = 1 << 24


class Spill:
    """Collects arrays in a file with no name, whose space is freed once nothing maps it."""

    def __init__(self, folder: Path | None, dtype: DTypeLike) -> None:
        self._folder, self._dtype = folder, np.dtype(dtype)

    def __enter__(self) -> Self:
        self._file = TemporaryFile(dir=self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._file.tell() // self._dtype.itemsize

    def append(self, array: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(array, self._dtype).data)

    def mapped(self) -> NDArray[Any]:
        """All that was appended, flat and read-only."""
        if not len(self):
            return np.empty(0, self._dtype)
        self._file.flush()
        return np.ndarray(len(self), self._dtype, _Mapping(self._file.fileno(), 0, access=mmap.ACCESS_READ))


class _Mapping(mmap.mmap):
    """Of a whole file, and read-only. Other mappings may hold changes, which releasing would lose."""


def joined(pieces: Iterable[NDArray[Any]], dtype: DTypeLike, folder: Path | None) -> NDArray[Any]:
    """The pieces end to end, flat and on disk."""
    with Spill(folder, dtype) as spill:
        for piece in pieces:
            spill.append(piece)
        return spill.mapped()


def joined_by_name(pieces: Iterable[dict[str, NDArray[Any]]], folder: Path | None) -> dict[str, NDArray[Any]]:
    """The rows given under each name, on disk. The first array of a name sets its type and width."""
    spills: dict[str, Spill] = {}
    shapes: dict[str, list[int]] = {}
    with ExitStack() as stack:
        for piece in pieces:
            for name, array in piece.items():
                if name not in spills:
                    spills[name] = stack.enter_context(Spill(folder, array.dtype))
                    shapes[name] = [0, *array.shape[1:]]
                spills[name].append(array)
                shapes[name][0] += len(array)
        return {name: spill.mapped().reshape(shapes[name]) for name, spill in spills.items()}


def stacked(
    columns: Iterable[NDArray[Any]], rows: int, dtype: DTypeLike, folder: Path | None
) -> NDArray[Any]:
    """[rows, columns] on disk, one column after another."""
    return joined(columns, dtype, folder).reshape(-1, rows).T


def release(array: object) -> None:
    """What was read of `array` stops counting as this process's memory, if it was spilled or loaded."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, _Mapping):
        array.madvise(mmap.MADV_DONTNEED)


def chunks(array: NDArray[Any], rows: int | None = None) -> Iterator[NDArray[Any]]:
    """Consecutive rows, each lot released when the next is asked for."""
    rows = rows or CHUNK_BYTES // max(array[:1].nbytes, 1) + 1
    for start in range(0, len(array), rows):
        yield array[start : start + rows]
        release(array)


def each_column(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Each is released when the next is asked for."""
    return (column for (column,) in chunks(array.T, 1))


def running_sums(zero: NDArray[Any], pieces: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """The one row `zero`, and then the cumulative sums of the `pieces` joined."""
    yield (running := zero)
    for piece in filter(len, pieces):
        yield (running := running[-1] + piece.cumsum(axis=0))


def load(path: Path) -> NDArray[Any]:
    """What `save` wrote, mapped so that it can be released."""
    saved = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        mapping = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(saved.shape, saved.dtype, mapping, saved.offset)


def save(path: Path, like: NDArray[Any], length: int, pieces: Iterable[NDArray[Any]]) -> None:
    """What `np.save` would write of the `pieces` joined: `length` rows `like` those given."""
    shape, descr = (int(length), *like.shape[1:]), np.lib.format.dtype_to_descr(like.dtype)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
        for piece in pieces:
            file.write(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)
