"""Turns a blend's raw probabilities into ones that match how often each class occurs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A forest can be unanimous; this keeps the logarithm finite without merging any two scores.
FLOOR = 1e-3


@dataclass(frozen=True)
class Calibration:
    """softmax(slope * log p + bias), with a slope and a bias for each class.

    For two classes this is beta calibration (Kull et al., 2017). Slopes are positive, so it keeps the order.
    """

    slopes: tuple[float, ...]
    biases: tuple[float, ...]

    def apply(self, probabilities: Floats) -> Floats:
        """[n, classes] to [n, classes]."""
        logits = np.log(probabilities + FLOOR) * self.slopes + self.biases
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
