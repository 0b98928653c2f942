"""Where values lie among their columns' quantiles."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.compiled import compiled

# An operator of torch's, so that a trace records the call and not its result.
torch.library.define("ringfence::ranks", "(Tensor landmarks, Tensor values) -> Tensor")


def ranks(landmarks: Tensor, values: Tensor) -> Tensor:
    """For [n, columns] values, how many of the [columns, q] sorted landmarks lie below each. NaN stays."""
    if values.is_cuda:
        return values.where(values.isnan(), torch.searchsorted(landmarks, values.T.contiguous()).T)
    counted: Tensor = torch.ops.ringfence.ranks(landmarks.contiguous(), values.contiguous())
    return counted


@torch.library.impl("ringfence::ranks", "cpu")
def _ranks_on_cpu(landmarks: Tensor, values: Tensor) -> Tensor:
    """Here `searchsorted` takes three times as long as the rest of a network."""
    return torch.from_numpy(_count_below(landmarks.numpy(), values.numpy()))


@compiled("f4[:, ::1](f4[:, ::1], f4[:, ::1])")
def _count_below(landmarks: NDArray[np.float32], values: NDArray[np.float32]) -> NDArray[np.float32]:
    if len(landmarks) != values.shape[1]:
        raise ValueError("The landmarks are of other columns.")
    counts = np.empty(values.shape, np.float32)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value, count = values[row, column], np.int32(0)
            # Many comparisons go into one instruction, which beats a binary search.
            for place in range(landmarks.shape[1]):
                count = np.int32(count + np.int32(landmarks[column, place] < value))
            counts[row, column] = count if value == value else value
    return counts
