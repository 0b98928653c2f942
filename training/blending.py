"""Chooses members, their weights and the calibration, from predictions on held-out labels."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from ringfence.models.calibration import FLOOR, Calibration
from training.batches import Labels
from training.evaluation import ranking

Floats = NDArray[np.float64]

SHARES = (0.2, 0.35, 0.5)
LEAST_SLOPE = 0.05


def merit(labels: Labels, probabilities: Floats) -> float:
    return float(np.mean(list(ranking(labels, probabilities).values())))


def choose_weights(votes: Floats, labels: Labels, prices: Floats, most: int) -> Floats:
    """Forward selection over `votes` [candidates, n, classes]."""
    weights, reached = np.zeros(len(votes)), -np.inf
    while np.count_nonzero(weights) < most:
        trials = [
            (1 - share) * weights + share * np.eye(len(votes))[candidate]
            for candidate in np.flatnonzero(weights == 0)
            for share in (SHARES if weights.any() else [1])
        ]
        merits = [merit(labels, np.tensordot(trial, votes, 1)) - prices[trial > 0].sum() for trial in trials]
        if not trials or max(merits) <= reached:
            break
        weights, reached = trials[np.argmax(merits)], max(merits)
    return weights


def calibrate(probabilities: Floats, labels: Labels) -> Calibration:
    """The likeliest calibration, with a weak prior that leaves the probabilities as they are."""
    classes = probabilities.shape[1]
    logs, truth = np.log(probabilities + FLOOR), np.eye(classes)[labels]
    unchanged = np.repeat([1.0, 0.0], classes)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        predicted = log_softmax(logs * parameters[:classes] + parameters[classes:], axis=1)
        error, drift = np.exp(predicted) - truth, parameters - unchanged
        gradient = np.concatenate([(error * logs).sum(axis=0), error.sum(axis=0)]) + drift
        return drift @ drift / 2 - (truth * predicted).sum(), gradient

    bounds = [(LEAST_SLOPE, None)] * classes + [(None, None)] * classes
    best = minimize(loss, unchanged, jac=True, bounds=bounds).x.tolist()
    return Calibration(tuple(best[:classes]), tuple(best[classes:]))
