"""A `Report` as Prometheus gauges. A figure that there is not enough data for has no series."""

from collections.abc import Iterable
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ringfence.store.retrains import Outcome
from service.messages import Drift
from service.reports import Report

MAX_FEATURES = 20

_MEANINGS = {
    "store_up": "1 if the store answered this scrape.",
    "store_fullness": "Share of Redis's maxmemory in use, or 0 if there is no limit.",
    "journal_entries": "Commits that no published snapshot holds yet.",
    "graph_nodes": "Nodes in the published graph, without those written since.",
    "newest_write_age_seconds": "Since the last live write was committed.",
    "drift_samples": "Scores that were sampled for drift in the window.",
    "score_psi": "Population stability index of the scores, against the model's reference.",
    "feature_psi": f"The same of a feature, for the {MAX_FEATURES} that moved most.",
    "drift_alarm": "1 if the score's or any feature's PSI is over 0.25 by more than sampling noise.",
    "alert_rate": "Share of the scores that were flagged.",
    "reference_alert_rate": "The share that the model's reference expects.",
    "unknown_rate": "Share of the ids asked for that could not be scored.",
    "live_precision": "Share of frauds among the flagged decisions whose label is known.",
    "live_recall": "Share of the known frauds that were flagged.",
    "live_outcomes": "Decisions whose label is known: caught, false_alarm, missed or cleared.",
    "retrain_outcome": "1 for the outcome of the last retraining cycle.",
    "retrain_age_seconds": "Since the last cycle that did not fail.",
    "retrain_duration_seconds": "Of the last cycle.",
}


class _Gauges(Collector):
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def set(self, name: str, value: float | None, **labels: str) -> None:
        if value is not None:
            family = GaugeMetricFamily(f"ringfence_{name}", _MEANINGS[name], labels=list(labels))
            self._families.setdefault(name, family).add_metric(list(labels.values()), value)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()


def render(report: Report | None) -> bytes:
    """`report` is None if the store did not answer."""
    gauges = _Gauges()
    gauges.set("store_up", report is not None)
    if report:
        gauges.set("store_fullness", report.fullness)
        gauges.set("journal_entries", report.journal_entries)
        gauges.set("graph_nodes", report.generation.nodes if report.generation else None)
        last = report.retrain
        for outcome in get_args(Outcome):
            gauges.set("retrain_outcome", last is not None and last.outcome == outcome, outcome=outcome)
        if last:
            gauges.set("retrain_age_seconds", last.succeeded and max(report.time - last.succeeded, 0))
            gauges.set("retrain_duration_seconds", last.seconds)
        if report.drift:
            _set_drift(gauges, report.drift)
    return generate_latest(gauges)


def _set_drift(gauges: _Gauges, drift: Drift) -> None:
    gauges.set("newest_write_age_seconds", drift.newest_write_age_seconds)
    for each in drift.windows:
        window = each.window
        gauges.set("drift_samples", each.samples, window=window)
        gauges.set("score_psi", each.score.psi, window=window)
        for feature in each.features[:MAX_FEATURES]:
            gauges.set("feature_psi", feature.psi, window=window, feature=feature.name)
        for kind, signals in (("score", [each.score]), ("feature", each.features)):
            gauges.set("drift_alarm", any(s.status == "drifted" for s in signals), window=window, kind=kind)
        gauges.set("alert_rate", each.alert_rate, window=window)
        gauges.set("reference_alert_rate", each.reference_alert_rate, window=window)
        gauges.set("unknown_rate", each.unknown_rate, window=window)
    for quality in drift.quality:
        days = str(quality.days)
        gauges.set("live_precision", quality.precision, days=days)
        gauges.set("live_recall", quality.recall, days=days)
        for outcome, count in quality.outcomes.items():
            gauges.set("live_outcomes", count, days=days, outcome=outcome)
