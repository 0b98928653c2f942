"""Turns a blend's raw probabilities into ones that match how often each class occurs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ringfence.compiled import compiled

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
        if probabilities.shape[1] != len(self.slopes):
            raise ValueError(f"{probabilities.shape[1]} classes cannot be calibrated as {len(self.slopes)}.")
        return _calibrated(probabilities, self._parameters)

    @cached_property
    def _parameters(self) -> Floats:
        return np.array([self.slopes, self.biases], np.float64)


@compiled("f8[:, ::1](f8[:, :], f8[:, ::1])")
def _calibrated(probabilities: Floats, parameters: Floats) -> Floats:
    out, classes = np.empty(probabilities.shape), range(probabilities.shape[1])
    for row in range(len(out)):
        largest, total = -np.inf, 0.0
        for each in classes:
            out[row, each] = (
                np.log(probabilities[row, each] + FLOOR) * parameters[0, each] + parameters[1, each]
            )
            largest = max(largest, out[row, each])
        for each in classes:
            out[row, each] = np.exp(out[row, each] - largest)
            total += out[row, each]
        for each in classes:
            out[row, each] /= total
    return out
