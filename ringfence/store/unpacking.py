"""Many records to arrays at once. Apart from records.py, so that publishing loads no compiler."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringfence.compiled import compiled
from ringfence.graph.needs import Selection
from ringfence.store.records import HEAD, RecordFormat, Rows


class Unpacked(NamedTuple):
    labels: NDArray[np.int64]  # [n]
    values: NDArray[np.float32]  # [n, columns]
    degrees: NDArray[np.float32]  # [n, relations]
    neighbours: NDArray[np.int64]  # [n, relations, k]
    mask: NDArray[np.bool_]  # [n, relations, k]: which of those exist.

    def select(self, selection: Selection) -> "Unpacked":
        """The columns and relations that a model reads."""
        if isinstance(selection.columns, slice) and isinstance(selection.relations, slice):
            return self
        columns, relations = selection.columns, selection.relations
        return Unpacked(
            self.labels,
            self.values[:, columns],
            self.degrees[:, relations],
            self.neighbours[:, relations],
            self.mask[:, relations],
        )


def unpack(form: RecordFormat, rows: Rows, k: int) -> Unpacked:
    """The records of nodes or accounts, with the first k neighbours in each relation."""
    if rows.shape[1] < form.width(k):
        raise ValueError(f"Rows of {rows.shape[1]} bytes do not hold {k} neighbours.")
    return Unpacked(*_unpack(rows, form.columns, form.lists, HEAD, k))


@compiled("(u1[:, ::1], i8, i8, i8, i8)")
def _unpack(rows: Rows, columns: int, relations: int, head: int, k: int) -> tuple[NDArray[Any], ...]:
    """The fields lie as in `RecordFormat.dtype`, and unaligned, so they are copied as bytes."""
    count = len(rows)
    labels, values = np.empty(count, np.int64), np.empty((count, columns), np.float32)
    degrees = np.empty((count, relations), np.float32)
    neighbours, mask = np.empty((count, relations, k), np.int64), np.empty((count, relations, k), np.bool_)
    value_bytes, neighbour_bytes = values.view(np.uint8), neighbours.view(np.uint8)
    for row in range(count):
        labels[row] = np.int16(rows[row, 1] | rows[row, 2] << 8)
        for at in range(4 * columns):
            value_bytes[row, at] = rows[row, 3 + at]
        start = 3 + 4 * (columns + relations)
        for relation in range(relations):
            degree = 0
            for at in range(4):
                degree += int(rows[row, 3 + 4 * (columns + relation) + at]) << 8 * at
            degrees[row, relation] = degree
            for at in range(8 * k):
                neighbour_bytes[row, relation, at] = rows[row, np.uint64(start + at)]
            for slot in range(k):
                mask[row, relation, slot] = slot < degree
            start += 8 * min(degree, head)
    return labels, values, degrees, neighbours, mask
