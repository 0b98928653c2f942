"""Prometheus metrics. No label takes its value from a request, so the number of series is bounded."""

import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from service.messages import Score

T = TypeVar("T")
R = TypeVar("R")

_OUTCOMES = ("flagged", "clear", "unknown")
_SCORES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


def count_outcomes(entries: Iterable[Score]) -> list[int]:
    """How many are flagged, clear and unknown."""
    flags = [None if entry.error else bool(entry.flagged) for entry in entries]
    return [flags.count(flag) for flag in (True, False, None)]


class Metrics:
    """With several workers, each writes to files in `PROMETHEUS_MULTIPROC_DIR`, which outlive it."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Histogram(
            "ringfence_request_seconds",
            "Time from a request's headers to its reply.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._batches = Histogram(
            "ringfence_batch_requests",
            "Requests that shared one trip to the store.",
            ["lane"],
            buckets=(1, 4, 16, 64, 256),
            registry=registry,
        )
        scores = Counter(
            "ringfence_scores", "Scores given: flagged, clear or unknown.", ["outcome"], registry=registry
        )
        self._scores = list(map(scores.labels, _OUTCOMES))
        self.writes = Counter("ringfence_writes", "Rows committed to the store.", registry=registry)
        self.fills = Counter(
            "ringfence_cache_fills",
            "Times that a worker has read a graph ahead, as far as it fits.",
            registry=registry,
        )
        # The most recent value wins, so that a dead worker's last one does not linger.
        self.version = Gauge(
            "ringfence_model_version",
            "The version that is serving, or 0.",
            multiprocess_mode="mostrecent",
            registry=registry,
        )
        self.current = Gauge(
            "ringfence_champion_serving",
            "1 if MLflow and the store answer and the champion is the version that is serving.",
            multiprocess_mode="mostrecent",
            registry=registry,
        )
        self.challenger = Gauge(
            "ringfence_challenger_version",
            "The version that is scoring in the shadow, or 0.",
            multiprocess_mode="mostrecent",
            registry=registry,
        )
        shadow = Histogram(
            "ringfence_shadow_score",
            "Each model's scores of the traffic that the challenger was given.",
            ["model"],
            buckets=_SCORES,
            registry=registry,
        )
        self._shadow = shadow.labels("champion"), shadow.labels("challenger")
        self._disagreements = Counter(
            "ringfence_shadow_disagreements", "Of those, where the flag or class differs.", registry=registry
        )
        self.audit_dropped = Counter(
            "ringfence_audit_dropped", "Audit records that could not be written.", registry=registry
        )

    def count_shadow(self, champion: float, challenger: float, *, agrees: bool) -> None:
        for histogram, score in zip(self._shadow, (champion, challenger), strict=True):
            histogram.observe(score)
        self._disagreements.inc(not agrees)

    def count_scores(self, counts: list[int]) -> None:
        for counter, count in zip(self._scores, counts, strict=True):
            if count:
                counter.inc(count)

    def count_batches(self, lane: str, run: Callable[[list[T]], R]) -> Callable[[list[T]], R]:
        sizes = self._batches.labels(lane)

        def counted(batch: list[T]) -> R:
            sizes.observe(len(batch))
            return run(batch)

        return counted

    def render(self) -> bytes:
        """The totals over all workers, living and dead."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        return generate_latest(MultiProcessCollector(None))
