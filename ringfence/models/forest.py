"""Trees over `Aggregates`. However they were grown, they are stored as LightGBM's text."""

import gzip
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import Needs
from ringfence.models.aggregates import Aggregates
from ringfence.models.trees import Trees

RECIPE, TREES = "aggregates.json", "trees.txt.gz"


@dataclass(frozen=True)
class Forest:
    aggregates: Aggregates
    trees: Trees

    @property
    def needs(self) -> Needs:
        return self.aggregates.needs

    def vote(self, views: list[NDArray[np.float32]]) -> NDArray[np.float64]:
        """[batch, classes] probabilities, from what `aggregates` computed."""
        return self.trees.probabilities(views[self.aggregates.view])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECIPE).write_text(json.dumps(asdict(self.aggregates)))
        (folder / TREES).write_bytes(gzip.compress(self.trees.text.encode(), 1, mtime=0))

    @classmethod
    def load(cls, folder: Path) -> Self:
        aggregates = Aggregates.from_dict(json.loads((folder / RECIPE).read_text()))
        return cls(aggregates, Trees(gzip.decompress((folder / TREES).read_bytes()).decode()))
