"""What the store knows of drift, live quality and retraining. Every replica gives the same answer."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringfence.models.reference import MIN_SAMPLES, Shift
from ringfence.store.layout import Generation
from ringfence.store.notes import Notes
from ringfence.store.outcomes import read_outcomes
from ringfence.store.retrains import Retrain, last_retrain
from ringfence.store.store import Store
from service.champion import Champion, Loaded
from service.ledger import Ledger
from service.messages import Drift, DriftWindow, Quality, Signal
from service.monitor import WRITTEN, tally_name
from service.settings import ServiceSettings
from service.windows import Window

QUALITY_DAYS = (7, 30)


@dataclass(frozen=True, kw_only=True)
class Report:
    time: float
    journal_entries: int
    fullness: float
    generation: Generation | None
    retrain: Retrain | None
    drift: Drift | None  # None while no graph is published or no model serves.


class Reporter:
    def __init__(self, settings: ServiceSettings, store: Store, champion: Champion) -> None:
        self._store, self._champion, self._ledger = store, champion, Ledger(store)
        self._windows = {name: Window(store.backend, seconds) for name, seconds in settings.windows.items()}

    def __call__(self, askers: list[None]) -> list[Report]:
        now, (_, state), loaded = time.time(), self._store.state(), self._champion.loaded
        generation = self._store.generation() if state.generation else None
        report = Report(
            time=now,
            journal_entries=state.position - state.dropped,
            fullness=self._store.backend.fullness(),
            generation=generation,
            retrain=last_retrain(self._store.backend),
            drift=self._drift(loaded, generation, state.clock, now) if loaded and generation else None,
        )
        return [report] * len(askers)

    def _drift(self, loaded: Loaded, generation: Generation, clock: int, now: float) -> Drift:
        def outcomes(days: int) -> NDArray[np.int64]:
            if generation.schema.kind == "transactions":
                return read_outcomes(self._store.backend, generation, clock, days)
            return self._ledger.outcomes(since=now - days * 86_400)

        (written,) = Notes(self._store.backend, float).read([WRITTEN])
        binary = len(loaded.model.classes) == 2
        return Drift(
            model_version=str(loaded.version),
            windows=[_describe(name, window, loaded, now) for name, window in self._windows.items()],
            quality=[_quality(days, outcomes(days)) for days in QUALITY_DAYS if binary],
            newest_write_age_seconds=written and max(now - written, 0),
        )


def _describe(name: str, window: Window, loaded: Loaded, now: float) -> DriftWindow:
    model, reference = loaded.model, loaded.model.reference
    names = ["score", *(column.name for column in model.needs.columns)]
    tally = window.total(tally_name(loaded), len(names), now)
    shifts = reference.compare(tally.bins) if reference else [None] * len(names)
    score, *features = map(_signal, names, shifts)
    flagged, clear, unknown = tally.outcomes.sum(axis=0).tolist()
    alert_rate = _rate(flagged, flagged + clear, MIN_SAMPLES) if len(model.classes) == 2 else None
    expected = None
    if reference and alert_rate is not None:
        expected = float(np.average(reference.alert_rates, weights=tally.outcomes[:, :2].sum(axis=1)))
    return DriftWindow(
        window=name,
        scores=flagged + clear,
        samples=int(tally.bins[:, 0].sum()),
        alert_rate=alert_rate,
        reference_alert_rate=expected,
        unknown_rate=_rate(unknown, flagged + clear + unknown, MIN_SAMPLES),
        score=score,
        features=sorted(features, key=lambda signal: (signal.status != "drifted", -(signal.psi or 0))),
    )


def _signal(name: str, shift: Shift | None) -> Signal:
    if shift is None:
        return Signal(name, "not enough data", None)
    return Signal(name, "drifted" if shift.alarm else "stable", shift.psi)


def _quality(days: int, outcomes: NDArray[np.int64]) -> Quality:
    (cleared, missed), (false_alarm, caught) = outcomes.tolist()
    return Quality(
        days=days,
        precision=_rate(caught, caught + false_alarm),
        recall=_rate(caught, caught + missed),
        outcomes={"caught": caught, "false_alarm": false_alarm, "missed": missed, "cleared": cleared},
    )


def _rate(part: int, whole: int, least: int = 1) -> float | None:
    return part / whole if whole >= least else None
