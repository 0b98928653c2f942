"""An account's features, from its transfers: the one definition, for graph folders and stores alike."""

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.history import as_features
from ringfence.graph.schema import DAY, Column, Schema
from ringfence.graph.timeline import Timeline, latest, pick, ratio

RECENT = 32  # Extremes and gaps come from this many latest transfers, so that a hub costs no more.

_DIRECTIONS = ("in", "out")
_PER_AMOUNT = (
    "total {}",
    "mean {}",
    "typical {} (log)",
    "spread of {} (log)",
    "recent most {}",
    "recent least {}",
)
_TIMING = ("days active", "days between transfers", "recent shortest gap", "recent longest gap")
_SEQUENCE = ("days from first in to first out", "days from last in to last out", "days from first to last")


def node_columns(schema: Schema) -> tuple[Column, ...]:
    """Every column of a node: the user's own, then for an account the derived ones."""
    if schema.kind != "transfers":
        return schema.columns
    per_direction = ["transfers", "counterparties", "transfers per counterparty"]
    per_direction += [pattern.format(amount) for pattern in _PER_AMOUNT for amount in schema.amounts]
    per_direction += _TIMING * schema.timed
    names = [f"{direction}: {name}" for direction in _DIRECTIONS for name in per_direction]
    names += [f"net {amount} in" for amount in schema.amounts]
    names += [f"share of {what} that went out" for what in ("transfers", *schema.amounts)]
    return (*schema.columns, *map(Column, [*names, *_SEQUENCE * schema.timed]))


def account_values(
    schema: Schema,
    timeline: Timeline,
    start: NDArray[np.int64],
    end: NDArray[np.int64],
    counterparties: NDArray[np.int64],
) -> NDArray[np.float32]:
    """The derived columns of n accounts, whose transfers in and out are `start:end`, each [n, 2]."""
    sums = timeline.sums(start, end)
    count = sums.count[..., None]
    places, mask = latest(start, end, RECENT)
    recent = np.where(mask[..., None], pick(timeline.amounts, places), np.nan)
    columns = [count, counterparties[..., None], ratio(count, counterparties[..., None])]
    columns += [sums.total, sums.mean, sums.log_mean, sums.log_spread]
    columns += [np.fmax.reduce(recent, axis=2), np.fmin.reduce(recent, axis=2)]
    volume = np.abs(np.concatenate([count, sums.total], axis=-1))
    overall = [sums.total[:, 0] - sums.total[:, 1], ratio(volume[:, 1], volume[:, 0] + volume[:, 1])]
    if schema.timed:
        days = np.where(mask, timeline.time_at(places) / DAY, np.nan)
        first, last = np.where(count > 0, timeline.time_at(start)[..., None] / DAY, np.nan), days[..., :1]
        gaps = days[..., :-1] - days[..., 1:]
        columns += [last - first, ratio(last - first, count - 1)]
        columns += [extreme.reduce(gaps, axis=2, keepdims=True) for extreme in (np.fmin, np.fmax)]
        overall += [first[:, 1] - first[:, 0], last[:, 1] - last[:, 0]]
        overall += [np.fmax.reduce(last, axis=1) - np.fmin.reduce(first, axis=1)]
    return as_features(np.hstack([np.concatenate(columns, axis=-1).reshape(len(start), -1), *overall]))
