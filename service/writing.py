"""Answers a batch of write requests with one commit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ringfence.errors import RingfenceError
from ringfence.graph.writes import Decision, Write
from ringfence.scoring.live import Verdicts, submit
from ringfence.store.store import Store
from ringfence.tables.rows import RowReader
from service.champion import Champion
from service.messages import Score, Scores, Written
from service.metrics import Metrics

GONE = "This id was erased, or is older than the store retains."


class Change(NamedTuple):
    """One request. Its rows are read only when its turn comes, by the schema that is published then."""

    read: Callable[[RowReader], Sequence[Write]]
    scored: bool = False


class Writer:
    """For one thread. Without `commit`, it scores and stores nothing."""

    def __init__(self, store: Store, champion: Champion, metrics: Metrics, *, commit: bool = True) -> None:
        self._store, self._champion, self._metrics, self._commit = store, champion, metrics, commit
        self._readers: dict[str, RowReader] = {}

    def __call__(self, changes: Sequence[Change]) -> list[Scores | Written | RingfenceError]:
        version, model = self._champion.get() if any(change.scored for change in changes) else (0, None)
        reader = self._reader()
        outcomes: dict[int, Scores | Written | RingfenceError] = {}
        accepted: dict[int, Sequence[Write]] = {}
        for place, change in enumerate(changes):
            try:
                accepted[place] = change.read(reader)
            except RingfenceError as error:
                outcomes[place] = error

        results = (
            submit(self._store, model, version, [*accepted.values()], write=self._commit) if accepted else []
        )
        written = 0
        for (place, writes), result in zip(accepted.items(), results, strict=True):
            if isinstance(result, RingfenceError):
                outcomes[place] = result
            else:
                outcomes[place] = _scores(result, version) if changes[place].scored else Written(len(writes))
                written += len(writes)
        self._metrics.writes.inc(written if self._commit else 0)
        self._metrics.count_scores([reply for reply in outcomes.values() if isinstance(reply, Scores)])
        return [outcomes[place] for place in range(len(changes))]

    def _reader(self) -> RowReader:
        generation = self._store.generation()
        if generation.name not in self._readers:
            self._readers = {generation.name: RowReader(generation.schema)}
        return self._readers[generation.name]


def _scores(verdicts: Verdicts, version: int) -> Scores:
    return Scores(str(version), [_score(node, decision, version) for node, decision in verdicts])


def _score(node: str, decision: Decision | None, version: int) -> Score:
    if decision is None:
        return Score(node, None, None, error=GONE)
    earlier = None if decision.version == version else str(decision.version)
    return Score(node, decision.score, decision.flagged, model_version=earlier)
