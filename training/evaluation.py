"""Figures of merit, and the threshold that they suggest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve, roc_auc_score

from ringfence.errors import InputError
from ringfence.graph.schema import DAY
from ringfence.scoring.scorer import headline
from training.batches import Labels

Floats = NDArray[np.floating[Any]]

CALIBRATION_BINS = 15


def ranking(labels: Labels, probabilities: Floats) -> dict[str, float]:
    """AUROC and AUPRC: of fraud, or else the mean over the classes present, each against the rest."""
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels)
    return {
        name: float(np.mean([metric(labels == c, probabilities[:, c]) for c in classes]))
        for name, metric in (("auroc", roc_auc_score), ("auprc", average_precision_score))
    }


def claims(labels: Labels, probabilities: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Each score, and whether what it is the probability of came true."""
    claimed = 1 if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    return headline(probabilities), labels == claimed


def calibration_error(labels: Labels, probabilities: Floats) -> float:
    """The expected calibration error, over equally wide bins of the score."""
    scores, outcomes = claims(labels, probabilities)
    bins = (scores * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - outcomes)).sum() / len(labels))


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
        caught = np.count_nonzero(predicted & (labels == 1))
        figures["precision"] = caught / max(np.count_nonzero(predicted), 1)
        figures["recall"] = caught / np.count_nonzero(labels)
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
