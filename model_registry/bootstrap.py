"""Whether one model ranks better than another, or only seems to on these labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

RESAMPLES = 500
CONFIDENCE = 0.9  # Two-sided, so each bound holds at 95%.


@dataclass(frozen=True)
class Comparison:
    """Each model's AUPRC, and the bounds of the candidate's lead."""

    candidate: float
    champion: float
    low: float
    high: float


class AveragePrecision:
    """The AUPRC of fixed scores under any weights. It sorts once, which is what makes a bootstrap cheap."""

    def __init__(self, scores: Floats, positive: NDArray[np.bool_]) -> None:
        self._order = np.argsort(-scores, kind="stable")
        self._positive = positive[self._order]
        self._cuts = np.flatnonzero(np.diff(scores[self._order], append=-np.inf))

    def __call__(self, weights: Floats) -> float:
        weights = weights[self._order]
        caught, flagged = (weights * self._positive).cumsum()[self._cuts], weights.cumsum()[self._cuts]
        return float(np.sum(np.diff(caught, prepend=0) * caught / flagged) / caught[-1])


def compare(labels: NDArray[np.int64], weights: Floats, candidate: Floats, champion: Floats) -> Comparison:
    """A paired bootstrap of [n, classes] probabilities: on fraud, or else averaged over the classes present.

    Rows get exponential weights instead of being drawn (Rubin, 1981), so no resample lacks a class.
    """
    classes = [1] if candidate.shape[1] == 2 else np.unique(labels)
    models = [[AveragePrecision(each[:, c], labels == c) for c in classes] for each in (candidate, champion)]

    def measure(weights: Floats) -> list[float]:
        return [sum(metric(weights) for metric in model) / len(model) for model in models]

    rng = np.random.default_rng(0)
    resamples = (measure(weights * rng.exponential(size=len(labels))) for _ in range(RESAMPLES))
    leads = [ours - theirs for ours, theirs in resamples]
    low, high = np.quantile(leads, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    ours, theirs = measure(weights)
    return Comparison(ours, theirs, low, high)
