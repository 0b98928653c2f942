"""Watches the traffic. A batch only leaves its replies here; all the work is done later, on a sample."""

import random
import time
from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ringfence.graph.subgraph import Source
from ringfence.graph.writes import Erasure, LabelWrite, Write
from ringfence.models.model import Model
from ringfence.models.reference import Sample
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.scoring.traffic import own_values
from ringfence.store.notes import Notes
from ringfence.store.store import Store
from ringfence.tables.cells import as_text
from service.champion import Challenger, Champion, Loaded
from service.ledger import Ledger
from service.messages import Score, Scores
from service.metrics import Metrics, count_outcomes
from service.periodic import periodically
from service.settings import ServiceSettings
from service.windows import Tally, Window

T = TypeVar("T")

SECONDS = 2.0
SAMPLE = 256  # Nodes in each round, for drift and again for the challenger.
MAX_WAITING = 10_000  # Batches. They pile up only while the store is too slow to answer this thread.
WRITTEN = "written"  # The note with the time of the last live write.


def tally_name(loaded: Loaded) -> str:
    """A new registry starts its numbers again, so the version alone is not enough."""
    return f"{loaded.version} {loaded.model.lineage.graph_id}"


class _Batch(NamedTuple):
    """What one version made of a batch, without the decisions that it only repeated."""

    version: str
    written: bool
    outcomes: list[int]  # Of `count_outcomes`.
    scored: list[Score]


class Monitor:
    def __init__(
        self,
        settings: ServiceSettings,
        store: Store,
        champion: Champion,
        challenger: Challenger,
        metrics: Metrics,
    ) -> None:
        self._store, self._champion, self._challenger, self._metrics = store, champion, challenger, metrics
        self._share = settings.shadow_share
        self._windows = [Window(store.backend, seconds) for seconds in settings.windows.values()]
        self._ledger = Ledger(store)
        self._replies: deque[_Batch] = deque(maxlen=MAX_WAITING)
        self._writes: deque[Sequence[Sequence[Write]]] = deque(maxlen=MAX_WAITING)

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            periodically("watch on scores", SECONDS, self._watch_scores),
            periodically("watch on writes", SECONDS, self._watch_writes),
        ):
            yield

    def scored(self, replies: Sequence[Scores], route: Literal["asked", "written", "rehearsed"]) -> None:
        """A rehearsal is only counted: its rows are not in the store, and usually come again for real."""
        entries = list(chain.from_iterable([reply.scores for reply in replies]))
        self._metrics.count_scores(outcomes := count_outcomes(entries))
        if route == "written":
            outcomes = count_outcomes(entries := [entry for entry in entries if entry.model_version is None])
        if outcomes[-1]:
            entries = [entry for entry in entries if entry.score is not None]
        if replies and route != "rehearsed":
            self._replies.append(_Batch(replies[0].model_version, route == "written", outcomes, entries))

    def committed(self, requests: Sequence[Sequence[Write]]) -> None:
        self._metrics.writes.inc(sum(map(len, requests)))
        self._writes.append(requests)

    def _watch_scores(self) -> None:
        batches = _drain(self._replies)
        if not batches:
            return
        loaded = self._champion.get()
        batches = [batch for batch in batches if batch.version == str(loaded.version)]
        tally, reference = Tally.empty(1 + len(loaded.model.needs.columns)), loaded.model.reference
        for written in {batch.written for batch in batches}:
            route = [batch for batch in batches if batch.written == written]
            tally.outcomes[int(written)] = np.sum([batch.outcomes for batch in route], axis=0)
            if reference and (sample := _draw(route, SAMPLE)):
                tally.bins[int(written)] = reference.count(self._measure(loaded.model, sample))
        for window in self._windows:
            window.add(tally_name(loaded), tally, time.time())

        if (rival := self._challenger.loaded) and rival.version != loaded.version:
            # Rounded so that a trickle gets its share.
            count = int(sum(len(batch.scored) for batch in batches) * self._share + random.random())
            self._shadow(rival.model, _draw(batches, min(count, SAMPLE)))

    def _measure(self, model: Model, entries: list[Score]) -> Sample:
        values = self._store.read(
            lambda source: own_values(source, source.locate(_ids(entries))[0], model.needs)
        )
        return Sample(np.array([entry.score for entry in entries], np.float32), values)

    def _shadow(self, rival: Model, entries: list[Score]) -> None:
        def score(source: Source) -> list[tuple[Score, float, int]]:
            nodes, found = source.locate(_ids(entries))
            probabilities = score_nodes(rival, source, nodes)
            known = (entry for entry, present in zip(entries, found, strict=True) if present)
            return list(zip(known, headline(probabilities).tolist(), probabilities.argmax(1), strict=True))

        for entry, own, best in self._store.read(score) if entries else ():
            if entry.score is not None and not np.isnan(own):
                if entry.class_ is None:
                    agrees = entry.flagged == (own >= rival.threshold)
                else:
                    agrees = entry.class_ == rival.classes[best]
                self._metrics.count_shadow(entry.score, own, agrees=agrees)

    def _watch_writes(self) -> None:
        writes = [write for requests in _drain(self._writes) for request in requests for write in request]
        if not writes:
            return
        now = time.time()
        Notes(self._store.backend, float).update(WRITTEN, lambda _: now)
        labelled = list({write.id for write in writes if isinstance(write, LabelWrite)})
        erased = [write.key for write in writes if isinstance(write, Erasure)]
        if (labelled or erased) and (loaded := self._champion.loaded):
            model = loaded.model
            if model.needs.kind != "transactions" and len(model.classes) == 2:
                self._ledger.update(model, labelled, erased, now)


def _drain(waiting: deque[T]) -> list[T]:
    return [waiting.popleft() for _ in range(len(waiting))]


def _draw(batches: list[_Batch], count: int) -> list[Score]:
    """With no pass over them all, during which this thread would keep the others waiting."""
    ends = [0, *accumulate(len(batch.scored) for batch in batches)]
    places = random.sample(range(ends[-1]), min(count, ends[-1]))
    return [batches[number := bisect(ends, place) - 1].scored[place - ends[number]] for place in places]


def _ids(entries: list[Score]) -> list[str]:
    return [as_text(entry.node_id) or "" for entry in entries]
