"""Which labels train, which are held out, and which may be seen as evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.maturity import trusted_labels, usable_rows
from ringfence.graph.schema import NO_LABEL
from training.batches import Labels, Rows

Mask = NDArray[np.bool_]
Split = str | NDArray[np.int8] | None  # The name of one of the graph's splits, or each row's `Part`.

FOLDS = 3
PERIODS = 2  # Of transactions, in place of folds.
ENOUGH = 150  # Held-out labels outside the commonest class, past which another fold is not worth its time.


@dataclass(frozen=True)
class Fold:
    train: Rows
    held_out: Rows
    visible: Mask


@dataclass(frozen=True, kw_only=True)
class Plan:
    labels: Labels  # Of every row, as far as they can be trusted.
    folds: list[Fold]  # Empty if there are too few labels to hold any out.
    final: Fold  # What the model itself trains on. Given a `val` part, this is the only fold.
    test: Rows
    unlabelled: Rows | None  # For consistency training; None is every row.

    @property
    def held_out(self) -> Rows:
        return np.concatenate([np.empty(0, np.int64), *(fold.held_out for fold in self.folds)])


def make_plan(graph: Graph, split: Split, max_rows: int, seed: int) -> Plan:
    """Without a `val` part, the training labels are held out in turn, and then all of them train."""
    rng, labels = np.random.default_rng(seed), trusted_labels(graph)
    parts = _parts(graph, split)
    train, val, test = (
        np.flatnonzero((parts == part) & (labels != NO_LABEL)) for part in (Part.TRAIN, Part.VAL, Part.TEST)
    )
    _require_two_classes(graph, labels[train], split)
    fitted = np.zeros(len(graph), bool)
    fitted[thinned(train, labels, max_rows, rng)] = True
    times = graph.times if graph.schema.kind == "transactions" else None

    def fold(train: Rows, held_out: Rows) -> Fold:
        if times is None:
            visible = np.zeros(len(graph), bool)
            visible[train] = True
            return Fold(train[fitted[train]], np.sort(rng.permutation(held_out)[:max_rows]), visible)
        # The source already hides whatever a transaction could not have known. The latest rows are kept,
        # and not a sample, so that the days stay whole.
        latest = np.argsort(times[held_out], kind="stable")[-2 * max_rows :]
        return Fold(train[fitted[train]], np.sort(held_out[latest]), parts != Part.TEST)

    if is_mixed(labels[val]):
        final = fold(train, val)
        folds = [final]
    else:
        final = fold(train, train[:0])
        delay = graph.schema.label_delay or 0
        turns = _stratified(train, labels, rng) if times is None else _forward(train, times, delay)
        folds = _enough((fold(*turn) for turn in turns), labels)
    unlabelled = None if times is None else np.flatnonzero(times <= times[train].max())
    return Plan(labels=labels, folds=folds, final=final, test=test, unlabelled=unlabelled)


def is_mixed(labels: Labels) -> bool:
    return bool(len(labels)) and bool(labels.min() != labels.max())


def _parts(graph: Graph, split: Split) -> NDArray[np.int8]:
    if split is None:
        return np.where(usable_rows(graph), Part.TRAIN, Part.NONE).astype(np.int8)
    if not isinstance(split, str):
        return split
    if split not in graph.splits:
        offer = f"It has {', '.join(graph.splits)}." if graph.splits else "Import it with --splits."
        raise InputError(f"{graph.path} has no split {split!r}. {offer}")
    return graph.splits[split]


def _require_two_classes(graph: Graph, labels: Labels, split: Split) -> None:
    if is_mixed(labels):
        return
    where = f"{graph.path}" if split is None else f"The train part of the split in {graph.path}"
    found = f"only labels of class {graph.schema.classes[labels[0]]!r}" if len(labels) else "no labels"
    if split is None and graph.schema.unlabelled_legitimate:
        found += " older than the label delay"
    raise InputError(f"{where} has {found}. Training needs labels of at least two classes.")


def thinned(rows: Rows, labels: Labels, limit: int, rng: np.random.Generator) -> Rows:
    """At most `limit` rows, taken from the commonest classes first. Calibration undoes the skew."""
    by_class = sorted((rows[labels[rows] == label] for label in np.unique(labels[rows])), key=len)
    kept = []
    for done, members in enumerate(by_class):
        kept.append(rng.permutation(members)[: max(1, limit // (len(by_class) - done))])
        limit -= len(kept[-1])
    return np.concatenate(kept)


def _stratified(rows: Rows, labels: Labels, rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
    shuffled = rng.permutation(rows)
    dealt = shuffled[np.argsort(labels[shuffled], kind="stable")]
    for number in range(FOLDS):
        held = np.arange(len(dealt)) % FOLDS == number
        yield np.sort(dealt[~held]), dealt[held]


def _forward(rows: Rows, times: NDArray[np.int64], delay: int) -> Iterator[tuple[Rows, Rows]]:
    """Periods of the later half, the latest first. Each trains on rows that had matured when it began."""
    when = times[rows]
    ends = np.quantile(when, np.linspace(1, 0.5, PERIODS + 1), method="lower")
    for end, start in pairwise(ends):
        before, mature = when <= start, when <= start - delay
        # A history barely longer than the delay cannot spare the gap.
        yield rows[mature if 2 * mature.sum() >= before.sum() else before], rows[~before & (when <= end)]


def _enough(folds: Iterator[Fold], labels: Labels) -> list[Fold]:
    chosen, held_out = [], labels[:0]
    for fold in folds:
        if is_mixed(labels[fold.train]) and len(fold.held_out):
            chosen.append(fold)
            held_out = np.concatenate([held_out, labels[fold.held_out]])
            if len(held_out) - np.bincount(held_out).max() >= ENOUGH:
                break
    return chosen if is_mixed(held_out) else []
