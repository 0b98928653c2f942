"""What a transaction's keys say about it: the one definition, for graph folders and stores alike.

Nothing here is stored. It is worked out when a transaction is scored, from strictly earlier ones, so a
late row or a corrected label needs no repair of the transactions after it.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import ALWAYS, DAY, HOUR, LATEST, Schema
from ringfence.graph.timeline import Timeline, latest, pick, ratio, signed_log

_WINDOWS = {"1h": HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
_SPANS = np.array(list(_WINDOWS.values()))
_DAYS = list(_WINDOWS)[1:]
_LEAST_SPREAD = 0.1  # Of log amounts; a key that always paid the same would otherwise divide by zero.


class Histories(Protocol):
    """A source's lists. Each call gives a timeline and, shaped like `links`, the lists' numbers in it.

    The timeline need be exact only at `probes` [..., P], and for `k` entries before the first probe.
    """

    def transactions(
        self, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        """Each key's transactions."""

    def frauds(self, links: NDArray[Any], probes: NDArray[np.int64]) -> tuple[Timeline, NDArray[np.int64]]:
        """Each key's frauds, by the time that they became evidence."""


@dataclass(frozen=True)
class Past:
    """What n transactions see."""

    context: NDArray[np.float32]  # [n, len(context_names(schema))]
    degrees: NDArray[np.float32]  # [n, relations], transactions within the horizon
    neighbours: NDArray[Any]  # [n, relations, k], the latest of those
    mask: NDArray[np.bool_]


def horizon(schema: Schema) -> int:
    """How far back a transaction looks."""
    return int(_SPANS[-1]) + (schema.label_delay or 0)


def evidence_time(schema: Schema, times: Any, known: Any) -> Any:
    """After when a transaction's label may be seen: not inside the delay, nor before it was reported."""
    if schema.label_delay is None:
        return np.full_like(times, LATEST)
    return np.maximum(times + schema.label_delay, known)


def is_fraud(labels: Any) -> Any:
    """The first class is the legitimate one; any other is a kind of fraud."""
    return labels > 0


def context_names(schema: Schema) -> tuple[str, ...]:
    if schema.kind != "transactions":
        return ()
    per_key = [*(f"transactions in {window}" for window in _WINDOWS), "hours since the last transaction"]
    for pattern in ("mean {} in {}", "{} over its mean in {}"):
        per_key += [pattern.format(amount, window) for window in _DAYS for amount in schema.amounts]
    per_key += [f"{amount} in spreads from its usual" for amount in schema.amounts]
    per_key += [f"mean {name} in {window} over 30d" for window in _DAYS[:-1] for name in schema.amounts]
    if schema.label_delay is not None:
        per_key += [
            f"{what} in {window}" for what in ("known frauds", "known fraud rate") for window in _DAYS
        ]
        per_key += ["days since the newest known fraud", "days since the oldest known fraud"]
        per_key += ["transactions matured since the newest known fraud"]
    return (
        "hour of day",
        "day of week",
        *(f"{link}: {name}" for link in schema.relations for name in per_key),
    )


def look_back(
    schema: Schema,
    histories: Histories,
    links: NDArray[Any],
    times: NDArray[np.int64],
    values: NDArray[np.float32],
    k: int,
) -> Past:
    """`links` is [n, relations], `times` [n] and `values` [n, len(schema.columns)]."""
    now = np.broadcast_to(times[:, None, None], (*links.shape, 1))
    probes = [now, now - _SPANS, now - horizon(schema)]
    if schema.label_delay is not None:
        frauds = _known_frauds(histories, links, now)
        matured = now - schema.label_delay
        since = np.where(frauds.any, frauds.newest + 1 - schema.label_delay, ALWAYS)
        probes += [matured, matured - _SPANS[1:], np.maximum(since, now - horizon(schema))]
    every_probe = np.concatenate(probes, axis=-1)
    timeline, lists = histories.transactions(links, every_probe, max(k, 1))
    cuts = timeline.cut(lists[..., None], every_probe)
    end, starts, oldest, *label_cuts = np.split(cuts, np.cumsum([p.shape[-1] for p in probes[:-1]]), axis=-1)

    windows = timeline.sums(starts, end)
    own = values[:, None, None, schema.amount_columns].astype(np.float64)
    means = windows.mean[:, :, 1:]
    columns = [
        windows.count,
        np.where(end > oldest, (now - timeline.time_at(end - 1)) / HOUR, np.nan),
        means,
        ratio(own, means),
        (signed_log(own) - windows.log_mean[:, :, -1:]) / (windows.log_spread[:, :, -1:] + _LEAST_SPREAD),
        ratio(means[:, :, :-1], means[:, :, -1:]),
    ]
    if label_cuts:
        matured_end, matured_starts, after_fraud = label_cuts
        columns += [
            frauds.counts,
            ratio(frauds.counts, np.maximum(timeline.count(matured_starts, matured_end), frauds.counts)),
            np.where(frauds.any, (now - frauds.newest) / DAY, np.nan),
            np.where(frauds.any, (now - frauds.oldest) / DAY, np.nan),
            np.where(frauds.any, timeline.count(after_fraud, matured_end), np.nan),
        ]
    per_key = np.concatenate([part.reshape(*links.shape, -1) for part in columns], axis=-1)
    # Day 0, 1 January 1970, was a Thursday; Monday is 0.
    context = np.column_stack([times % DAY / HOUR, (times // DAY + 3) % 7, per_key.reshape(len(times), -1)])
    places, mask = latest(oldest[..., 0], end[..., 0], k)
    degrees = timeline.count(oldest, end)[..., 0].astype(np.float32)
    return Past(as_features(context), degrees, pick(timeline.members, places), mask)


def as_features(derived: NDArray[Any]) -> NDArray[np.float32]:
    """Narrow to float32 without letting a ratio of extremes become infinite."""
    largest = float(np.finfo(np.float32).max)
    return np.asarray(derived.clip(-largest, largest), np.float32)


@dataclass(frozen=True)
class _Frauds:
    counts: NDArray[np.int64]  # [n, relations, windows]; the rest are [n, relations, 1]
    any: NDArray[np.bool_]
    newest: NDArray[np.int64]
    oldest: NDArray[np.int64]


def _known_frauds(histories: Histories, links: NDArray[Any], now: NDArray[np.int64]) -> _Frauds:
    probes = np.concatenate([now, now - _SPANS[1:]], axis=-1)
    timeline, lists = histories.frauds(links, probes)
    cuts = timeline.cut(lists[..., None], probes)
    end, starts = cuts[..., :1], cuts[..., 1:]
    counts = timeline.count(starts, end)
    return _Frauds(
        counts, counts[..., -1:] > 0, timeline.time_at(end - 1), timeline.time_at(starts[..., -1:])
    )
