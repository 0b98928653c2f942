"""Measures a model's `Profile`, by removing each feature from a sample of nodes."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.models.profile import Profile, features
from ringfence.scoring.reasons import Kind, Suspects, amounts
from ringfence.scoring.scorer import subgraphs
from training.batches import Labels, Rows
from training.splits import thinned

QUANTILES = (0.03, 0.15, 0.35, 0.65, 0.85, 0.97)  # Narrow at the ends, where fraud tends to be.
TYPICAL_ROWS = 2000
TRIED_ROWS = 128
TRIED_FEATURES = 128


def most_telling(values: NDArray[np.float32], labels: Labels, count: int) -> NDArray[np.int64]:
    """The `count` columns of which the class explains the most variance, in their own order."""
    wide = np.nan_to_num(values).astype(np.float64)
    centre = wide.mean(axis=0)
    between = sum(
        np.mean(labels == label) * (wide[labels == label].mean(axis=0) - centre) ** 2
        for label in np.unique(labels)
    )
    return np.sort(np.argsort(-between / (wide.var(axis=0) + 1e-12), kind="stable")[:count])


def usual_values(source: Source, needs: Needs, rows: Rows, labels: Labels) -> Profile:
    """A profile with no sway yet, from the rows of the commonest class. `labels` is of every row."""
    usual = rows[labels[rows] == np.bincount(labels[rows]).argmax()]
    usual = usual[:: 1 + len(usual) // TYPICAL_ROWS]
    values = features(source.subgraph(torch.tensor(usual), replace(needs, fanouts=())))
    typical = np.full(values.shape[1], np.nan, np.float32)
    edges = np.zeros((len(typical), len(QUANTILES)), np.float32)
    for place, column in enumerate(values.T):
        present = column[~np.isnan(column)]
        if not len(present):
            continue
        *edges[place], median = np.quantile(present, (*QUANTILES, 0.5), method="lower")
        if place < len(needs.columns) and needs.columns[place].kind == "category":
            codes, counts = np.unique(present, return_counts=True)
            median = codes[counts.argmax()]
        if 2 * len(present) > len(column):
            typical[place] = median
    return Profile(typical, edges, np.zeros((len(typical), len(QUANTILES) + 2), np.float32))


def measure_sway(
    model: Model, source: Source, rows: Rows, labels: Labels
) -> tuple[Profile, dict[str, float]]:
    """The model's profile with its sway filled in, and each feature's and relation's mean absolute effect."""
    needs, profile = model.needs, model.profile
    if not needs.sampled:
        return profile, {}
    rows = thinned(rows, labels, TRIED_ROWS, np.random.default_rng(0))
    values = features(source.subgraph(torch.tensor(rows), replace(needs, fanouts=())))
    tried = most_telling(values, labels[rows], TRIED_FEATURES)
    relations = np.arange(len(needs.relations) if needs.fanouts else 0)
    places = np.concatenate([tried, relations])
    kinds: list[Kind] = ["feature" if n < len(tried) else "relation" for n in range(len(places))]

    moved = []
    for subgraph in subgraphs(source, rows, needs, copies=len(places)):
        everything = np.tile(places, (len(subgraph), 1))
        suspects = Suspects(kinds, everything)
        moved.append(np.abs(amounts(model, subgraph, suspects)))
    effects = np.concatenate(moved)

    sway, bins = profile.sway.copy(), profile.bins(values)
    for place, effect in zip(tried, effects.T, strict=False):
        # A bin with few rows leans on the feature's mean.
        totals, counts = (np.bincount(bins[:, place], each, sway.shape[1]) for each in (effect, None))
        sway[place] = (totals + effect.mean()) / (counts + 1)
    names = [*(column.name for column in needs.columns), *needs.context]
    named = [*(names[place] for place in tried), *(f"{needs.relations[r]} (relation)" for r in relations)]
    return replace(profile, sway=sway), dict(zip(named, effects.mean(axis=0).tolist(), strict=True))
