"""Chooses members, their weights and the calibration, from predictions on held-out labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from ringfence.errors import InputError
from ringfence.models.aggregates import View
from ringfence.models.calibration import FLOOR, Calibration
from training.batches import Labels
from training.candidates import Candidate, Grown, Votes
from training.config import TrainConfig
from training.evaluation import choose_threshold, merit

Floats = NDArray[np.float64]

SHARES = (0.1, 0.2, 0.35, 0.5)  # That a step of the search can hand to one candidate.
LEAST_STEP_GAIN = 1e-4
LEAST_SLOPE = 0.05
EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Blend:
    weights: dict[Candidate, float]  # Of those kept. They sum to one.
    calibration: Calibration
    threshold: float
    held_out: NDArray[np.float32]  # [n, classes]: what it makes of the votes that chose it.


def choose_blend(contest: Votes, labels: Labels, config: TrainConfig) -> Blend:
    """With no labels, the first candidate stands as it is."""
    field, votes = list(contest), np.array(list(contest.values()))
    weights = np.eye(len(field))[0]
    if len(labels):
        second_hop = [isinstance(each, Grown) and each.view == View.TWO_HOPS for each in field]
        prices = np.where(second_hop, config.second_hop_gain, config.member_gain)
        weights = choose_weights(votes, labels, prices, 1 if config.model == "consisgad" else config.members)
    blended = np.tensordot(weights, votes, 1)
    calibration, threshold = calibrate(blended, labels), EVEN_ODDS
    held_out = calibration.apply(blended).astype(np.float32)
    if len(labels) and votes.shape[2] == 2:
        threshold = choose_threshold(labels, held_out[:, 1], config.precision, config.alert_rate)
    elif config.precision or config.alert_rate:
        raise InputError("A precision or an alert rate needs two classes, with held-out labels of each.")
    kept = {each: weight for each, weight in zip(field, weights.tolist(), strict=True) if weight}
    return Blend(kept, calibration, threshold, held_out)


def choose_weights(votes: Floats, labels: Labels, prices: Floats, most: int) -> Floats:
    """Greedy ensemble selection (Caruana et al., 2004) over `votes` [candidates, n, classes].

    Each member must raise the merit by its price, since it is paid for on every request.
    """

    def worth(weights: Floats) -> float:
        return merit(labels, np.tensordot(weights, votes, 1)) - float(prices[weights > 0].sum())

    alone = np.eye(len(votes))
    best: Floats = max(alone, key=worth)
    while True:
        trials = ((1 - share) * best + share * one for one in alone for share in SHARES)
        challenger = max((trial for trial in trials if np.count_nonzero(trial) <= most), key=worth)
        if worth(challenger) < worth(best) + LEAST_STEP_GAIN:
            return best
        best = challenger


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
