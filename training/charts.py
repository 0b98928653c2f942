"""The pictures of a training report, as inline SVG."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from training.candidates import BASELINE, Curves
from training.evaluation import Floats, reliability, tallies
from training.fitting import Predictions

MOST_POINTS = 400
TRAINING_CHARTS = [
    ("Detector", ("supervised_loss", "consistency_loss"), "loss"),
    ("Augmenter", ("augmenter_loss",), "loss"),
    ("Early stopping", ("val_merit",), "merit on val"),
]
STYLE: dict[Any, object] = {
    "svg.fonttype": "none",  # Text stays text: small, and drawn by the browser.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#eeeeee",
    "legend.frameon": False,
}


def draw(scored: Predictions | None, members: list[str], curves: Curves) -> dict[str, str]:
    """Each chart by its title."""
    charts: dict[str, str] = {}

    @contextmanager
    def chart(title: str, x: str, y: str) -> Iterator[Axes]:
        figure, svg = Figure((4.4, 3.5)), StringIO()
        axes = figure.add_axes((0.14, 0.13, 0.83, 0.84), xlabel=x, ylabel=y)
        yield axes
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        charts[title] = svg.getvalue()[svg.getvalue().index("<svg") :]

    with rc_context(STYLE):
        if scored and scored.model.shape[1] == 2:
            with (
                chart("ROC", "false positive rate", "recall") as roc,
                chart("Precision and recall", "recall", "precision") as precision_recall,
            ):
                _rankings(precision_recall, roc, scored, members)
        if scored:
            with chart("Calibration", "score", "how often it came true") as axes:
                _calibration(axes, scored)
        for title, endings, y in TRAINING_CHARTS:
            if chosen := {name: curve for name, curve in curves.items() if name.endswith(endings)}:
                with chart(title, "step", y) as axes:
                    for name, curve in chosen.items():
                        axes.plot(*np.transpose(curve), label=name.removesuffix("_loss"), linewidth=1.2)
                    axes.legend()
    return charts


def _rankings(precision_recall: Axes, roc: Axes, scored: Predictions, members: list[str]) -> None:
    lines: list[tuple[str, Floats, dict[str, Any]]] = [
        ("the model", scored.model, {"color": "black", "linewidth": 2, "zorder": 3})
    ]
    for name, probabilities in scored.learners.items():
        if name == BASELINE.name:
            lines.append((name, probabilities, {"color": "grey", "linestyle": "--"}))
        elif name in members and len(members) > 1:
            lines.append((name, probabilities, {"linewidth": 1}))
    for name, probabilities, style in lines:
        curves = np.array(tallies(scored.labels, probabilities)[0].curves())
        points = np.linspace(0, curves.shape[1] - 1, min(MOST_POINTS, curves.shape[1])).astype(int)
        recall, precision, false_rate = curves[:, points]
        precision_recall.plot(recall, precision, drawstyle="steps-pre", **style)
        roc.plot([0, *false_rate], [0, *recall], label=name, **style)
    precision_recall.set(xlim=(0, 1), ylim=(0, 1.02))
    roc.set(xlim=(0, 1), ylim=(0, 1.02))
    roc.legend(loc="lower right")


def _calibration(axes: Axes, scored: Predictions) -> None:
    claimed, observed, counts = reliability(scored.labels, scored.model)
    # Two standard errors around the diagonal: a dot inside its bar is as close as so few labels can show.
    noise = 2 * np.sqrt(claimed * (1 - claimed) / counts)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    axes.vlines(claimed, claimed - noise, claimed + noise, "#cccccc", linewidth=5, label="expected by chance")
    axes.plot(claimed, observed, "o", color="black", markersize=4, label="the model", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="upper left")
