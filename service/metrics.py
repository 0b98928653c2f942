"""Prometheus metrics. No label takes its value from a request, so the number of series is bounded."""

import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from service.messages import Scores

T = TypeVar("T")
R = TypeVar("R")

_OUTCOMES = {True: "flagged", False: "clear", None: "unknown"}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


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
        self._scores = {flag: scores.labels(outcome) for flag, outcome in _OUTCOMES.items()}
        self.writes = Counter("ringfence_writes", "Rows committed to the store.", registry=registry)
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

    def count_scores(self, replies: Iterable[Scores]) -> None:
        flags = [None if each.error else bool(each.flagged) for reply in replies for each in reply.scores]
        for flag, counter in self._scores.items():
            if count := flags.count(flag):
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
