"""What a model's features usually are, and which of their values move its scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.subgraph import Subgraph


def features(subgraph: Subgraph) -> NDArray[np.float32]:
    """[batch, features]: each scored node's columns, then its context."""
    return np.concatenate([subgraph.levels[0].values.numpy(), subgraph.context.numpy()], axis=1)


@dataclass(frozen=True, eq=False)
class Profile:
    """Measured in training, so that an explanation need try only a few features of a node."""

    typical: NDArray[np.float32]  # [features], among the commonest class.
    edges: NDArray[np.float32]  # [features, bins - 2]. The last bin is for a missing value.
    sway: NDArray[np.float32]  # [features, bins]. How far, on average, such a value moves the log-odds.

    def bins(self, values: NDArray[np.float32]) -> NDArray[np.int64]:
        """For `values` [n, f] of the first f features."""
        passed = values[..., None] > self.edges[: values.shape[1]]
        return np.asarray(np.where(np.isnan(values), self.sway.shape[1] - 1, passed.sum(axis=2)))

    def expected_sway(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """[n, f]. A typical value has none."""
        width = values.shape[1]
        return np.where(values == self.typical[:width], 0, self.sway[np.arange(width), self.bins(values)])

    def save(self, file: Path) -> None:
        np.savez(file, typical=self.typical, edges=self.edges, sway=self.sway)

    @classmethod
    def load(cls, file: Path) -> Self:
        with np.load(file) as arrays:
            return cls(**arrays)
