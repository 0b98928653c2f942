"""Trees over `Aggregates`. However they were grown, LightGBM stores them as text and runs them."""

import gzip
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from lightgbm import Booster
from numpy.typing import NDArray

from ringfence.graph.schema import Needs
from ringfence.models.aggregates import Aggregates

RECIPE, TREES = "aggregates.json", "trees.txt.gz"


@dataclass(frozen=True)
class Forest:
    aggregates: Aggregates
    trees: Booster

    @property
    def needs(self) -> Needs:
        return self.aggregates.needs

    def vote(self, views: list[NDArray[np.float32]]) -> NDArray[np.float64]:
        """[batch, classes] probabilities, from what `aggregates` computed."""
        # One thread: waking others costs more than a request's worth of rows, and starves the service.
        votes = np.asarray(self.trees.predict(views[self.aggregates.view], num_threads=1))
        return votes if votes.ndim == 2 else np.stack([1 - votes, votes], axis=1)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECIPE).write_text(json.dumps(asdict(self.aggregates)))
        # For gzip's checksum as much as its size: LightGBM aborts the process on a file that was cut short.
        (folder / TREES).write_bytes(gzip.compress(self.trees.model_to_string().encode(), 1, mtime=0))

    @classmethod
    def load(cls, folder: Path) -> Self:
        aggregates = Aggregates.from_dict(json.loads((folder / RECIPE).read_text()))
        return cls(aggregates, Booster(model_str=gzip.decompress((folder / TREES).read_bytes()).decode()))
