"""The whole of `ringfence compare`: several configurations on the same splits, over seeds and label rates."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import get_args

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from model_registry.comparisons import ComparisonLog
from ringfence.errors import InputError
from ringfence.graph.folder import Graph
from ringfence.graph.schema import WHOLE
from ringfence.graph.whole import require_untimed
from ringfence.progress import progress
from training.config import TrainConfig
from training.device import choose_device
from training.fitting import fit
from training.label_rates import split_at_rate
from training.presets import PRESETS
from training.spread import draw_dots, draw_lines, label_rate_axis, markdown, summarise

DEFAULT_RATE = 0.4
NAME, LABELS = "configuration", "labels"  # The columns that a comparison is grouped by.


@dataclass(frozen=True)
class Comparison:
    """`runs` has a row for each fit: its configuration, labels (a rate or a split), seed and metrics."""

    runs: pd.DataFrame

    @property
    def figures(self) -> list[str]:
        leading = ["accuracy", "macro_f1"] if "test_accuracy" in self.runs else ["auroc", "auprc", "macro_f1"]
        return [f"test_{name}" for name in leading]

    def table(self) -> str:
        """Markdown."""
        table = summarise(self.runs, [LABELS, NAME], self.figures)
        seconds = self.runs.groupby([LABELS, NAME], sort=False)["seconds"].mean()
        return markdown(table.assign(seconds=seconds.round(1).to_numpy()))

    def save(self, folder: Path) -> list[Path]:
        """Write the table, the plot and every run's figures."""
        folder.mkdir(parents=True, exist_ok=True)
        table, plot, runs = files = [folder / name for name in ("table.md", "plot.png", "runs.json")]
        table.write_text(self.table() + "\n", "utf-8")
        self.runs.to_json(runs, orient="records", indent=1)
        with rc_context({"text.parse_math": False}):
            self._plot().savefig(plot, dpi=130)
        return files

    def _plot(self) -> Figure:
        rates = self.runs[LABELS].unique()
        picture = Figure((4 * len(self.figures), 3.6), layout="constrained")
        panels = picture.subplots(1, len(self.figures), sharey=len(rates) == 1)
        for axes, figure in zip(panels, self.figures, strict=True):
            if len(rates) == 1:
                draw_dots(axes, self.runs, figure, NAME)
                continue
            draw_lines(axes, self.runs, LABELS, figure, NAME)
            label_rate_axis(axes, list(rates))
        if len(rates) > 1:
            panels[0].legend(panels[0].lines, self.runs[NAME].unique())
        return picture


def read_configs(names: Sequence[str]) -> dict[str, TrainConfig]:
    """Each name is a kind of model, a preset, or the path of a TOML file."""
    kinds = get_args(TrainConfig.model_fields["model"].annotation)

    def read(name: str) -> TrainConfig:
        if name in kinds or name in PRESETS:
            return TrainConfig.load(**{"model" if name in kinds else "preset": name}, file=None)
        if not Path(name).is_file():
            raise InputError(f"{name!r} is not a file, nor one of {', '.join([*kinds, *PRESETS])}.")
        return TrainConfig.load(Path(name))

    return {name: read(name) for name in names}


def compare(
    graph: Graph,
    configs: Mapping[str, TrainConfig],
    out: Path,
    *,
    rates: Sequence[float] = (),
    split: str | None = None,
    seeds: int = 3,
    device: str = "auto",
    log: ComparisonLog | None = None,
) -> Comparison:
    """Fit each named configuration once a seed, at each label rate or on an imported split.

    A seed draws the split and seeds the fit, so configurations meet the same labels. The results are
    written to `out` and logged to MLflow; no model is registered.
    """
    if split is not None and rates:
        raise InputError("An imported split already fixes the labels that train. Give --split or --rate.")
    if not configs or seeds < 1:
        raise InputError("A comparison needs at least one configuration and one seed.")
    settings: Sequence[str | float] = [split] if split else sorted(set(rates or [DEFAULT_RATE]))
    # All that can be refused is refused before the first fit.
    for name, config in configs.items():
        if config.model == "grand" or (config.model != "forest" and WHOLE in config.consisgad.hops):
            require_untimed(graph.schema, f"The configuration {name!r}")
    splits = {
        (seed, labels): labels if isinstance(labels, str) else split_at_rate(graph, labels, seed)
        for seed, labels in product(range(seeds), settings)
    }
    target, log = choose_device(device), log or ComparisonLog()
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    with log.comparison(graph.path.name, {"graph_id": graph.id, "seeds": seeds}) as entry:
        for (seed, labels), name in progress(list(product(splits, configs)), "Comparing"):
            config, started = configs[name].model_copy(update={"seed": seed}), time.perf_counter()
            metrics = fit(graph, config, split=splits[seed, labels], device=target).metrics
            if "test_macro_f1" not in metrics:
                raise InputError(f"The split {labels!r} has no test part with two classes to compare on.")
            metrics = metrics | {"seconds": time.perf_counter() - started}
            params = {NAME: name, LABELS: labels, "seed": seed}
            entry.add_fit(name, params | {"settings": config.model_dump_json(exclude_defaults=True)}, metrics)
            rows.append(params | metrics)
        comparison = Comparison(pd.DataFrame(rows))
        entry.attach(comparison.save(out))
    return comparison
