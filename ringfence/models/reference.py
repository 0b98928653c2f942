"""The traffic that a model expects, as histograms, and how far live traffic has moved from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import Column

Counts = NDArray[np.int64]

BINS = 11  # Deciles, or nine categories and the rest; then missing values.
MIN_SAMPLES = 100
ALARM_PSI = 0.25
_NOISE_DEVIATIONS = 4.75  # Of a normal variable, passed once in a million times.
_FILE = "reference.npz"


class Sample(NamedTuple):
    """The two need not be of the same nodes."""

    scores: NDArray[np.float32]  # [n]
    values: NDArray[np.float32]  # [m, columns]


@dataclass(frozen=True)
class Shift:
    psi: float
    alarm: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """Its signals are the score and then each of the model's columns.

    There are two routes, because they meet different nodes: 0 for those asked for by id, and 1 for those
    scored as they are written, among which busy accounts come up far more often.
    """

    points: NDArray[np.float32]  # [signals, 9] upper edges, or category codes; NaN where there are fewer.
    categorical: NDArray[np.bool_]  # [signals]
    counts: Counts  # [routes, signals, BINS]
    alert_rates: NDArray[np.float64]  # [routes]

    @classmethod
    def of(cls, routes: Sequence[Sample], columns: Sequence[Column], threshold: float) -> Self:
        scores, values = map(np.concatenate, zip(*routes, strict=True))
        categorical = np.array([False, *(column.kind == "category" for column in columns)])
        points = np.array(list(map(_points, [scores, *values.T], categorical)))
        return cls(
            points=points,
            categorical=categorical,
            counts=np.array([_count(sample, points, categorical) for sample in routes]),
            alert_rates=np.array([np.mean(sample.scores >= threshold) for sample in routes]),
        )

    def count(self, sample: Sample) -> Counts:
        """[signals, BINS]. Counts add up, over time and over workers."""
        return _count(sample, self.points, self.categorical)

    def compare(self, counts: Counts) -> list[Shift | None]:
        """Each signal's shift in live `counts` [routes, signals, BINS], or None for not enough data."""
        live, own = counts.sum(axis=2, keepdims=True), self.counts.sum(axis=2, keepdims=True)
        # The reference, with its routes mixed as the live ones are.
        weights = live / live.sum(axis=0).clip(min=1) * own.min(axis=0) / own
        return list(map(shift, (weights * self.counts).sum(axis=0), counts.sum(axis=0)))

    def save(self, folder: Path) -> None:
        np.savez(folder / _FILE, **asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _FILE).exists():
            return None
        with np.load(folder / _FILE) as arrays:
            return cls(**arrays)


def shift(expected: NDArray[np.float64], seen: Counts) -> Shift | None:
    """The population stability index, Σ (p - q) ln(p / q), between two histograms of m and n samples.

    With no drift it is about (1/m + 1/n) χ²(bins - 1), which alone passes 0.25 in small windows. So the
    alarm is raised only that far above 0.25. None if either is too small, or `expected` never varied.
    """
    m, n = round(expected.sum()), seen.sum()
    if min(m, n) < MIN_SAMPLES or np.count_nonzero(expected) < 2:
        return None
    used = expected + seen > 0
    q, p = ((counts[used] + 0.5) / (counts[used] + 0.5).sum() for counts in (expected, seen))
    psi = float(np.sum((p - q) * np.log(p / q)))
    freedom = int(used.sum()) - 1
    spread = 2 / (9 * freedom)
    chi_squared = freedom * (1 - spread + _NOISE_DEVIATIONS * spread**0.5) ** 3  # Wilson and Hilferty.
    return Shift(psi, bool(psi > ALARM_PSI + (1 / m + 1 / n) * chi_squared))


def _points(values: NDArray[np.float32], categorical: bool) -> NDArray[np.float32]:
    points = np.full(BINS - 2, np.nan, np.float32)
    present = values[~np.isnan(values)]
    if not len(present):
        return points
    if categorical:
        codes, counts = np.unique(present, return_counts=True)
        chosen = codes[np.argsort(-counts, kind="stable")[: len(points)]]
    else:
        chosen = np.unique(np.quantile(present, np.arange(1, BINS - 1) / (BINS - 1), method="lower"))
        # An edge at the largest value would part nothing: a flag that is nearly always 1 would have one bin.
        chosen = np.where(chosen < present.max(), chosen, np.nextafter(chosen, np.float32(-np.inf)))
    points[: len(chosen)] = chosen
    return points


def _count(sample: Sample, points: NDArray[np.float32], categorical: NDArray[np.bool_]) -> Counts:
    slots = []
    for signals, values in ((slice(1), sample.scores[:, None]), (slice(1, None), sample.values)):
        above, equal = values[..., None] > points[signals], values[..., None] == points[signals]
        category = np.where(equal.any(axis=2), equal.argmax(axis=2), BINS - 2)
        bins = np.where(categorical[signals], category, above.sum(axis=2))
        bins[np.isnan(values)] = BINS - 1
        slots.append((bins + BINS * np.arange(len(points))[signals]).ravel())
    return np.bincount(np.concatenate(slots), minlength=len(points) * BINS).reshape(-1, BINS)
