"""Figures of merit, their uncertainty, and the threshold that they suggest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score, precision_recall_curve

from ringfence.errors import InputError
from ringfence.graph.schema import DAY
from ringfence.scoring.scorer import headline, scored_class
from training.batches import Labels

Floats = NDArray[np.floating[Any]]

CALIBRATION_BINS = 15
RESAMPLES = 200


@dataclass(frozen=True)
class Tally:
    """Positives and negatives at each step down a ranking: [..., steps].

    Negatives in a row share a step. That changes no curve, and makes a resample cost only the positives.
    """

    hits: NDArray[np.int64]
    misses: NDArray[np.int64]

    @classmethod
    def of(cls, positive: NDArray[np.bool_], scores: Floats) -> Self:
        _, rank = np.unique(-scores, return_inverse=True)
        hit = np.bincount(rank, positive) > 0
        step = np.cumsum(hit | np.roll(hit, 1))[rank]
        return cls(*(np.bincount(step[side], minlength=step.max() + 1) for side in (positive, ~positive)))

    def resampled(self, rng: np.random.Generator) -> Self:
        """Bootstrap resamples, within each class."""
        counts = (self.hits, self.misses)
        return type(self)(*(rng.multinomial(each.sum(), each / each.sum(), RESAMPLES) for each in counts))

    def curves(self) -> tuple[Floats, Floats, Floats]:
        """Recall, precision and false positive rate."""
        hits, misses = self.hits.cumsum(axis=-1), self.misses.cumsum(axis=-1)
        return hits / hits[..., -1:], hits / (hits + misses).clip(min=1), misses / misses[..., -1:]

    def areas(self) -> Floats:
        """[2, ...]: AUROC, and AUPRC as average precision."""
        recall, precision, false_rate = self.curves()
        gained, conceded = np.diff(recall, prepend=0), np.diff(false_rate, prepend=0)
        return np.array([(conceded * (recall - gained / 2)).sum(axis=-1), (gained * precision).sum(axis=-1)])


def tallies(labels: Labels, probabilities: Floats) -> list[Tally]:
    """Of fraud, or else of each class that is present against the rest."""
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels)
    return [Tally.of(labels == label, probabilities[:, label]) for label in classes]


def ranking(labels: Labels, probabilities: Floats) -> dict[str, float]:
    auroc, auprc = np.mean([tally.areas() for tally in tallies(labels, probabilities)], axis=0).tolist()
    return {"auroc": auroc, "auprc": auprc}


def merit(labels: Labels, probabilities: Floats) -> float:
    """What members are chosen by: the mean of AUROC and AUPRC."""
    return sum(ranking(labels, probabilities).values()) / 2


def intervals(labels: Labels, probabilities: Floats) -> dict[str, list[float]]:
    """The 95% bootstrap interval of each figure of `ranking`."""
    rng = np.random.default_rng(0)
    areas = np.mean([tally.resampled(rng).areas() for tally in tallies(labels, probabilities)], axis=0)
    auroc, auprc = np.quantile(areas, [0.025, 0.975], axis=1).T.tolist()
    return {"auroc": auroc, "auprc": auprc}


def reliability(labels: Labels, probabilities: Floats) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """For each equally wide bin of scores that has any: the mean score, how often it came true, the count."""
    scores, outcomes = headline(probabilities), labels == scored_class(probabilities)
    _, bins, counts = np.unique(
        (scores * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1),
        return_inverse=True,
        return_counts=True,
    )
    return np.bincount(bins, scores) / counts, np.bincount(bins, outcomes) / counts, counts


def calibration_error(labels: Labels, probabilities: Floats) -> float:
    claimed, observed, counts = reliability(labels, probabilities)
    return float(np.average(np.abs(claimed - observed), weights=counts))


def precision_at_top(labels: Labels, scores: Floats, times: NDArray[np.int64], k: int) -> float:
    """The share of frauds among each day's k highest scores, averaged over the days."""
    days = times // DAY
    order = np.lexsort((-scores, days))
    by_day = np.split(labels[order], np.flatnonzero(np.diff(days[order])) + 1)
    return float(np.mean([(day[:k] == 1).mean() for day in by_day]))


def evaluate(labels: Labels, probabilities: Floats, threshold: float) -> dict[str, float]:
    """The figures of a set of nodes with at least two classes."""
    figures = ranking(labels, probabilities)
    if probabilities.shape[1] == 2:
        predicted = probabilities[:, 1] >= threshold
        caught = int(labels[predicted].sum())
        figures["precision"] = caught / max(int(predicted.sum()), 1)
        figures["recall"] = caught / int(labels.sum())
        figures["alert_rate"] = predicted.mean()
    else:
        predicted = probabilities.argmax(axis=1)
        figures["accuracy"] = (predicted == labels).mean()
    figures["macro_f1"] = f1_score(labels, predicted, average="macro")
    figures["ece"] = calibration_error(labels, probabilities)
    return {name: float(value) for name, value in figures.items()}


def choose_threshold(
    labels: Labels, scores: Floats, precision: float | None = None, alert_rate: float | None = None
) -> float:
    """The one with the best F1, or else the lowest that keeps to the precision or alert rate asked for."""
    precisions, recalls, cuts = precision_recall_curve(labels, scores)
    precisions, recalls = precisions[:-1], recalls[:-1]
    if precision is not None:
        allowed = precisions >= precision
        fault = f"a precision of {precision:g}; the best is {precisions.max():.3g}"
    elif alert_rate is not None:
        rates = 1 - np.searchsorted(np.sort(scores), cuts) / len(scores)
        allowed = rates <= alert_rate + 1e-12
        fault = f"an alert rate as low as {alert_rate:g}; the lowest is {rates.min():.3g}"
    else:
        f1 = 2 * precisions * recalls / (precisions + recalls).clip(min=1e-12)
        allowed, fault = f1 == f1.max(), ""
    if not allowed.any():
        raise InputError(f"On the {len(labels):,} held-out labels, no threshold gives {fault}. Ask for less.")
    # Halfway to the next score down, so that the last bit of a score cannot change a decision.
    first = allowed.argmax()
    return float(np.float32(cuts[max(first - 1, 0) : first + 1].mean()))
