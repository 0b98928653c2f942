"""The learners that compete for a place in a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.whole import require_untimed
from ringfence.models.aggregates import View
from ringfence.models.encoding import Scaling
from training.config import TrainConfig
from training.trees import Method

Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Network:
    scaling: Scaling
    again: bool = False  # From other random weights.

    @property
    def name(self) -> str:
        return f"ConsisGAD, {self.scaling} scaling{', second start' * self.again}"


@dataclass(frozen=True)
class Grown:
    method: Method
    view: View

    @property
    def name(self) -> str:
        return f"{self.method}, {('no graph', 'means', 'ranges', 'two hops')[self.view]}"


@dataclass(frozen=True)
class Propagated:
    name = "GRAND"


Candidate = Network | Grown | Propagated
Votes = dict[Candidate, NDArray[np.float64]]  # Each one's [rows, classes] probabilities.

FEW_LABELS = 500  # With fewer, a network's start can matter more than its scaling.
BASELINE = Grown("random forest", View.OWN)
FORESTS = (
    Grown("extra trees", View.RANGES),
    Grown("boosting", View.RANGES),
    Grown("random forest", View.MEANS),
    Grown("extra boosting", View.MEANS),
    Grown("boosting", View.OWN),
    BASELINE,
    Grown("extra boosting", View.TWO_HOPS),
)


def candidates(graph: Graph, config: TrainConfig, labels: int) -> list[Candidate]:
    """For so many training labels. With none held out to choose by, the first is used."""
    if config.model == "grand":
        require_untimed(graph.schema, "GRAND")
        return [Propagated()]
    networks: list[Candidate] = [Network(scaling) for scaling in dict.fromkeys(config.scalings)]
    if len(networks) > 1 and labels < FEW_LABELS:
        networks.append(Network(config.scalings[0], again=True))
    forests: list[Candidate] = [each for each in FORESTS if each.view in _views(graph, config)]
    return {"consisgad": networks, "forest": forests, "blend": forests + networks}[config.model]


def _views(graph: Graph, config: TrainConfig) -> set[View]:
    views = set(View)
    if not graph.needs(()).columns:
        views.remove(View.OWN)
    # A transaction's second hop is mostly its first again, and would be read for every live payment.
    if not config.forest.second_fanout or graph.schema.kind == "transactions":
        views.remove(View.TWO_HOPS)
    return views
