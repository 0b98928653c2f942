"""Splits that train on a given share of a graph's labels."""

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from ringfence.errors import InputError
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.maturity import trusted_labels, usable_rows
from ringfence.graph.schema import NO_LABEL
from training.batches import Labels, Rows

TEST_SHARE = 0.67  # Of the labels that do not train.
PERIODS = (1 / 2, 2 / 3)  # Where, among transactions, validation and then the test begin.


def draw_split(labels: Labels, rate: float, seed: int) -> dict[Part, Rows]:
    """The rows of each part, as in the ConsisGAD paper: `rate` to train, the rest 1:2 to val and test."""
    train, others = _divide(np.flatnonzero(labels != NO_LABEL), labels, seed, train_size=rate)
    val, test = _divide(others, labels, seed, test_size=TEST_SHARE)
    return {Part.TRAIN: train, Part.VAL: val, Part.TEST: test}


def split_at_rate(graph: Graph, rate: float, seed: int) -> NDArray[np.int8]:
    """Each row's `Part`. Transactions are divided by time, and `rate` is a share of their earlier half."""
    if not 0 < rate < 1:
        raise InputError(f"A label rate is a share between 0 and 1, such as 0.05, and not {rate:g}.")
    labels = np.where(usable_rows(graph), trusted_labels(graph), NO_LABEL)
    if (labels == NO_LABEL).all():
        raise InputError(f"{graph.path} has no labels that are final, so there is nothing to compare on.")
    if graph.times is None:
        rows = draw_split(labels, rate, seed)
    else:
        rows = _by_time(labels, graph.times, graph.schema.label_delay or 0, rate, seed)
    parts = np.zeros(len(graph), np.int8)
    for part, members in rows.items():
        if len(np.unique(labels[members])) < 2:
            raise InputError(
                f"At a label rate of {rate:g}, the {part.name.lower()} part has {len(members):,} labels "
                "and fewer than two classes. Choose another rate, or an imported --split."
            )
        parts[members] = part
    return parts


def _by_time(
    labels: Labels, times: NDArray[np.int64], delay: int, rate: float, seed: int
) -> dict[Part, Rows]:
    """The test begins a label delay after validation ends, when the last label used had arrived."""
    rows = np.flatnonzero(labels != NO_LABEL)
    when = times[rows]
    middle, late = np.quantile(when, PERIODS, method="lower")
    return {
        Part.TRAIN: _divide(rows[when <= middle], labels, seed, train_size=rate)[0],
        Part.VAL: rows[(when > middle) & (when <= late)],
        Part.TEST: rows[when > late + delay],
    }


def _divide(rows: Rows, labels: Labels, seed: int, **size: float) -> list[Rows]:
    try:
        return list(train_test_split(rows, stratify=labels[rows], random_state=seed, **size))
    except ValueError as error:
        raise InputError(
            f"{len(rows):,} labels are too few to split at this rate, keeping each class's share: {error}"
        ) from error
