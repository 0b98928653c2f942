"""The whole of `ringfence train`: fit a model, report on it, and register both in MLflow."""

from dataclasses import dataclass

from model_registry.registry import Registry
from ringfence.graph.folder import Graph
from ringfence.models.model import Model
from training.config import TrainConfig
from training.device import choose_device
from training.fitting import fit
from training.splits import Split


@dataclass(frozen=True)
class Run:
    version: int
    model: Model
    metrics: dict[str, float]


def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    split: Split = None,
    device: str = "auto",
    registry: Registry | None = None,
) -> Run:
    """Register a new version. Promoting it is a separate step."""
    registry = registry or Registry()
    result = fit(graph, config, split=split, device=choose_device(device))
    version = registry.register(result.model, metrics=result.metrics, curves=result.curves)
    return Run(version, result.model, result.metrics)
