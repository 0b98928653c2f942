"""The labels on which two models can fairly be compared, and what each says of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.maturity import trusted_labels, usable_rows
from ringfence.graph.schema import NO_LABEL
from ringfence.graph.source import FolderSource
from ringfence.models.model import Model
from ringfence.scoring.scorer import score_nodes
from ringfence.scoring.traffic import unseen_rows

Mask = NDArray[np.bool_]

MIN_RARE = 10  # Labels outside the commonest class.
MAX_PER_CLASS = 20_000


@dataclass(frozen=True, kw_only=True)
class Evidence:
    labels: NDArray[np.int64]  # [n]
    weights: NDArray[np.float64]  # [n]. How many labels each stands for, where a class was sampled.
    candidate: NDArray[np.float32]  # [n, classes]
    champion: NDArray[np.float32]
    out_of_fold: bool


def rare_count(labels: NDArray[np.int64]) -> int:
    """How many are outside the commonest class."""
    return len(labels) - int(np.bincount(labels).max(initial=0))


def gather(candidate: Model, champion: Model, graph: Graph) -> Evidence | None:
    """Labels that neither was fitted on, or None if there are too few.

    Models that were fitted on every label have none. Each then answers with the scores that it gave a label
    in training, while that label's fold was held out.
    """
    labels, models = trusted_labels(graph), (candidate, champion)
    sealed = graph.splits.get(candidate.lineage.split or "", np.zeros(len(graph))) == Part.TEST
    allowed = usable_rows(graph) & (labels != NO_LABEL) & ~sealed
    unseen = np.array([unseen_rows(model, graph) for model in models])
    held_out = np.array([np.isin(graph.keys, model.lineage.held_out) for model in models])

    fair = allowed & unseen.all(axis=0)
    out_of_fold = rare_count(labels[fair]) < MIN_RARE
    if out_of_fold:
        fair = allowed & (unseen | held_out).all(axis=0) & held_out.any(axis=0)
        if rare_count(labels[fair]) < MIN_RARE:
            return None
    rows, weights = _sample(np.flatnonzero(fair), labels)
    ours, theirs = (
        _probabilities(model, graph, rows, recalled[rows] & out_of_fold, sealed)
        for model, recalled in zip(models, held_out, strict=True)
    )
    return Evidence(
        labels=labels[rows], weights=weights, candidate=ours, champion=theirs, out_of_fold=out_of_fold
    )


def _sample(
    rows: NDArray[np.int64], labels: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    shuffled, counts = np.random.default_rng(0).permutation(rows), np.bincount(labels[rows])
    kept = np.concatenate([shuffled[labels[shuffled] == c][:MAX_PER_CLASS] for c in range(len(counts))])
    kept.sort()
    return kept, (counts / MAX_PER_CLASS).clip(min=1)[labels[kept]]


def _probabilities(
    model: Model, graph: Graph, rows: NDArray[np.int64], recalled: Mask, sealed: Mask
) -> NDArray[np.float32]:
    """Those that are `recalled` come from the model's training. The others are scored now."""
    probabilities = np.empty((len(rows), len(model.classes)), np.float32)
    order = np.argsort(model.lineage.held_out)
    places = order[np.searchsorted(model.lineage.held_out, graph.keys[rows[recalled]], sorter=order)]
    probabilities[recalled] = model.lineage.held_out_scores[places]
    visible = ~sealed
    if graph.times is None:  # A transaction already sees only the labels that were known by its time.
        visible[rows[~recalled]] = False
    source = FolderSource(graph, visible, as_labelled=True)
    probabilities[~recalled] = score_nodes(model, source, rows[~recalled])
    return probabilities
