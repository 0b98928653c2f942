"""Decision trees, read from LightGBM's text format and run.

LightGBM follows one tree at a time, and the processor guesses half of its branches wrongly. Taking a step
in every tree at once needs no branch, and gives the same sums several times sooner.
"""

import numpy as np
from numpy.typing import NDArray

from ringfence.compiled import compiled

# Bits of LightGBM's `decision_type`. Without MISSING_IS_NAN, a missing value counts as zero.
MISSING_GOES_LEFT = 2
MISSING_IS_NAN = 8

_Fields = dict[str, str]


class Trees:
    """All the trees' splits are numbered together, and so are their leaves. Leaf i is pointed to as ~i."""

    def __init__(self, text: str) -> None:
        """Raises `ValueError` or `KeyError` unless the text holds trees with numeric splits."""
        self.text = text
        header, *trees = map(_fields, text[: text.index("\nend of trees")].split("\nTree="))
        self._width, self._outputs = int(header["max_feature_idx"]) + 1, int(header["num_class"])
        self._boosted = "objective" in header
        leaves = np.array([int(tree["num_leaves"]) for tree in trees])
        splits = leaves - 1
        first_leaf, first_split = leaves.cumsum() - leaves, splits.cumsum() - splits
        self._roots = np.where(splits, first_split, ~first_leaf).astype(np.int32)
        self._values = _joined(trees, "leaf_value", leaves)

        # Finite, so that the infinities which stand for a missing value lie on either side.
        self._thresholds = np.nan_to_num(_joined(trees, "threshold", splits))
        kinds, columns, *children = (
            _joined(trees, name, splits).astype(np.int64)
            for name in ("decision_type", "split_feature", "left_child", "right_child")
        )
        goes_left = np.where(kinds & MISSING_IS_NAN, kinds & MISSING_GOES_LEFT, self._thresholds >= 0)
        self._inputs = (2 * columns + (goes_left == 0)).astype(np.uint32)
        child, tree = np.stack(children, axis=1), np.arange(len(trees)).repeat(splits)[:, None]
        onward = np.where(child < 0, child - first_leaf[tree], child + first_split[tree])
        self._children = onward.astype(np.int32)
        if not (
            np.all((kinds & ~(MISSING_GOES_LEFT | MISSING_IS_NAN)) == 0)
            and np.all((columns >= 0) & (columns < self._width))
            and np.all((~child < leaves[tree]) & (child < splits[tree]))
            and np.all((child < 0) | (onward > np.arange(len(onward))[:, None]))
            and self._outputs > 0
        ):
            raise ValueError("a tree has a split that cannot be followed")

    def probabilities(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """[n, width] finite or missing inputs to [n, classes]."""
        if inputs.shape[1] != self._width:
            raise ValueError(f"The trees read {self._width} inputs, not {inputs.shape[1]}.")
        arrays = self._roots, self._inputs, self._thresholds, self._children, self._values
        return _walk(inputs, *arrays, self._outputs, self._boosted)


def _fields(section: str) -> _Fields:
    return dict(line.split("=", 1) for line in section.splitlines() if "=" in line)


def _joined(trees: list[_Fields], name: str, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    numbers = np.array(" ".join(tree[name] for tree in trees).split(), np.float64)
    if len(numbers) != counts.sum():
        raise ValueError(f"the trees have {len(numbers)} of {name}, not {counts.sum()}")
    return numbers


@compiled("f8[:, ::1](f4[:, :], i4[::1], u4[::1], f8[::1], i4[:, ::1], f8[::1], i8, b1)")
def _walk(
    rows: NDArray[np.float32],
    roots: NDArray[np.int32],
    inputs: NDArray[np.uint32],
    thresholds: NDArray[np.float64],
    children: NDArray[np.int32],
    values: NDArray[np.float64],
    outputs: int,
    boosted: bool,
) -> NDArray[np.float64]:
    """Indexes are unsigned, which spares the compiled code a test for negative ones."""
    votes = np.empty((len(rows), max(2, outputs)))
    both = np.empty(2 * rows.shape[1])  # Each input twice: to send a missing one left, and right.
    at, walking = np.empty(len(roots), np.int32), np.empty(len(roots), np.uint32)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            both[2 * column] = value if value == value else -np.inf
            both[2 * column + 1] = value if value == value else np.inf
        count = 0
        for tree in range(len(roots)):
            at[tree], walking[count] = roots[tree], tree
            count += roots[tree] >= 0
        while count:
            kept = 0
            for place in range(count):
                walker = walking[place]
                split = np.uint32(at[walker])
                child = children[split, np.uint32(both[inputs[split]] > thresholds[split])]
                at[walker], walking[np.uint32(kept)] = child, walker
                kept += child >= 0
            count = kept
        # The trees take the classes in turn. Of two classes, they all speak of the second.
        first, largest, odds = votes.shape[1] - outputs, 0.0 if outputs == 1 else -np.inf, 0.0
        for output in range(outputs):
            total = 0.0
            for tree in range(output, len(roots), outputs):
                total += values[np.uint32(~at[tree])]
            votes[row, first + output], largest = total, max(largest, total)
        if first:
            votes[row, 0] = 0 if boosted else 1 - votes[row, 1]
        if boosted:
            for column in range(votes.shape[1]):
                votes[row, column] = np.exp(votes[row, column] - largest)
                odds += votes[row, column]
            for column in range(votes.shape[1]):
                votes[row, column] /= odds
    return votes
