"""The whole of `ringfence train`: fit a model, report on it, and register both in MLflow."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from model_registry.registry import Registry
from ringfence.graph.folder import Graph
from ringfence.models.model import Model
from training.checkpoints import Checkpoints
from training.config import TrainConfig
from training.launch import device_of, fit_on_ranks
from training.report import render_report
from training.splits import Split


@dataclass(frozen=True)
class Run:
    version: int
    model: Model
    metrics: dict[str, float]
    report: str  # The HTML page that MLflow holds as report.html.

    def as_dict(self) -> dict[str, object]:
        return {
            "version": self.version,
            "model": self.model.kind,
            "members": {member.name: member.weight for member in self.model.members},
            "threshold": self.model.threshold,
            "metrics": self.metrics,
        }

    def summary(self) -> str:
        lines = [f"Registered version {self.version}, fitted on {len(self.model.lineage.fitted):,} labels:"]
        lines += [f"  {member.weight:.2f}  {member.name}" for member in self.model.members]
        table: dict[str, dict[str, float]] = {}
        for metric, value in self.metrics.items():
            part, name = metric.split("_", 1)
            table.setdefault(part, {})[name] = value
        if table:
            lines.append(pd.DataFrame(table).to_string(float_format="%.3f"))
        if "val" not in table:
            lines.append("There were too few labels to hold any out, so the scores are not calibrated.")
        if len(self.model.classes) == 2:
            lines.append(f"A score of {self.model.threshold:.3g} or more is flagged.")
        return "\n".join(lines)


def train(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    split: Split = None,
    device: str = "auto",
    registry: Registry | None = None,
    ranks: int = 1,
    checkpoints: Checkpoints | None = None,
) -> Run:
    """Register a new version. Promoting it is a separate step. `fit_on_ranks` explains `ranks`."""
    registry, chosen = registry or Registry(), device_of(device, ranks)
    registry.aliases()  # If MLflow is down, say so before the work and not after it.
    result = fit_on_ranks(graph, config, ranks=ranks, split=split, device=device, checkpoints=checkpoints)
    model = result.model
    parameters = _parameters(model) | {"device": chosen.type}
    report = render_report(result, graph.path.resolve().name, parameters)
    with TemporaryDirectory() as scratch:
        page = Path(scratch) / "report.html"
        page.write_text(report, "utf-8")
        version = registry.register(
            model, params=parameters, metrics=result.metrics, curves=result.curves, artifacts=[page]
        )
    if checkpoints:
        checkpoints.clear()
    return Run(version, model, result.metrics, report)


def _parameters(model: Model) -> dict[str, object]:
    flat: dict[str, object] = {
        "graph": model.lineage.graph_id,
        "split": model.lineage.split,
        "threshold": model.threshold,
        "weights": "; ".join(f"{member.weight:.2f} {member.name}" for member in model.members),
    }
    for name, setting in model.lineage.settings.items():
        if isinstance(setting, dict):
            flat |= {f"{name}.{key}": value for key, value in setting.items()}
        else:
            flat[name] = setting
    return flat
