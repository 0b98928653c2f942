"""Finds features that give the label away."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.graph.contents import Contents
from ringfence.graph.disk import release
from ringfence.tables.wording import quoted

SUSPECT_AUROC = 0.98
PER_CLASS = 10_000  # Rows sampled.
FEWEST = 5  # In a class; with fewer, a perfect ranking is often luck.


def leak_warnings(contents: Contents) -> Iterator[str]:
    """One warning for each column that, alone, tells some class from the rest almost perfectly."""
    random = np.random.default_rng(0)
    members = [np.flatnonzero(contents.labels == label) for label in range(len(contents.schema.classes))]
    members = [random.permutation(rows)[:PER_CLASS] for rows in members if len(rows) >= FEWEST]
    if len(members) < 2:
        return
    labels = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
    sample = np.concatenate(members)
    for column, cells in zip(contents.schema.columns, contents.values.T, strict=True):
        # Being missing can be the leak, as with the date of a chargeback.
        values = np.nan_to_num(cells[sample], nan=-np.inf)
        release(cells)
        if column.kind == "category":
            auroc = _auroc(_held_out_means(values, labels), labels[1::2])
        else:
            auroc = _auroc(values, labels)
        if auroc >= SUSPECT_AUROC:
            yield (
                f"Column {quoted(column.name)} alone predicts the label with AUROC {auroc:.3f}. If it is not "
                "known at the time of scoring, pass it to --ignore."
            )


def _held_out_means(codes: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """For the odd rows, their category's mean label in the even rows; so rare categories earn nothing."""
    _, groups = np.unique(codes, return_inverse=True)
    totals = np.bincount(groups[::2], labels[::2], len(codes)) + labels.mean()
    counts = np.bincount(groups[::2], minlength=len(codes)) + 1
    return np.asarray((totals / counts)[groups[1::2]])


def _auroc(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> float:
    """The best of any class against the rest, in either direction (Mann and Whitney's statistic)."""
    sizes = np.bincount(labels)
    rank_sums = np.bincount(labels, pl.Series(scores).rank().to_numpy())
    aurocs = (rank_sums - sizes * (sizes + 1) / 2) / (sizes * (len(labels) - sizes))
    return float(np.abs(aurocs - 0.5).max() + 0.5)
