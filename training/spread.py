"""Tables and plots of repeated runs: the mean, and one standard deviation around it.

`runs` is a table with one row a run. Figures are shares, and are shown in percent.
"""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes


def summarise(runs: pd.DataFrame, by: Sequence[str], figures: Sequence[str]) -> pd.DataFrame:
    """One row for each value of the `by` columns, in order of appearance, with "mean ± deviation" cells."""
    groups = runs.groupby(list(by), sort=False)
    return groups[list(figures)].agg(_cell).assign(runs=groups.size()).reset_index()


def markdown(table: pd.DataFrame) -> str:
    """Padded, so that it also reads well in a terminal."""
    rows = [[str(cell).replace("|", r"\|") for cell in row] for row in [table.columns, *table.to_numpy()]]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def draw_lines(axes: Axes, runs: pd.DataFrame, x: str, figure: str, line: str) -> None:
    """A line over `x` for each value of the column `line`."""
    for name, chosen in runs.groupby(line, sort=False):
        points = (chosen[figure] * 100).groupby(chosen[x])
        mean, deviation = points.mean(), points.std().fillna(0)
        (drawn,) = axes.plot(mean.index, mean, marker="o", markersize=3, label=name)
        axes.fill_between(mean.index, mean - deviation, mean + deviation, color=drawn.get_color(), alpha=0.15)
    axes.set(xlabel=x, ylabel=f"{figure} (%)")
    axes.grid(color="#eeeeee")


def label_rate_axis(axes: Axes, rates: Sequence[float]) -> None:
    axes.set(xscale="log", xlabel="share of labels that train")
    axes.set_xticks(rates, [f"{100 * rate:g}%" for rate in rates])
    axes.minorticks_off()


def draw_dots(axes: Axes, runs: pd.DataFrame, figure: str, row: str) -> None:
    """A dot for each value of the column `row`, the first at the top."""
    points = (runs[figure] * 100).groupby(runs[row], sort=False)
    mean = points.mean()
    axes.errorbar(mean, mean.index.astype(str), xerr=points.std().fillna(0), fmt="o", capsize=3)
    axes.set(xlabel=f"{figure} (%)", ylim=(len(mean) - 0.5, -0.5))
    axes.grid(color="#eeeeee")


def _cell(shares: pd.Series) -> str:
    percent = shares * 100
    return f"{percent.mean():.1f}" + (f" ± {percent.std():.1f}" if len(percent) > 1 else "")
