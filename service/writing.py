"""Answers a batch of write requests with one commit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ringfence.errors import RingfenceError
from ringfence.graph.writes import Decision, Write
from ringfence.scoring.live import submit
from ringfence.store.layout import Generation
from ringfence.store.store import Store
from ringfence.tables.rows import RowReader
from service.champion import Champion
from service.messages import Score, Scores, Written
from service.monitor import Monitor

GONE = "This id was erased, is older than the store retains, or is newer than the model's snapshot."


class Change(NamedTuple):
    """One request. Its rows are read only when its turn comes, by the schema that is published then."""

    read: Callable[[RowReader], Sequence[Write]]
    scored: bool = False


class Writer:
    """For one thread. Without `commit`, it scores and stores nothing."""

    def __init__(self, store: Store, champion: Champion, monitor: Monitor, *, commit: bool = True) -> None:
        self._store, self._champion, self._monitor, self._commit = store, champion, monitor, commit
        self._readers: dict[str, RowReader] = {}

    def __call__(self, changes: Sequence[Change]) -> list[Scores | Written | RingfenceError]:
        version, model = self._champion.get() if any(change.scored for change in changes) else (0, None)
        generation = self._store.generation()
        reader = self._reader(generation)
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
        written, replies, age = [], [], None
        if model and model.needs.snapshot:
            age = self._store.read(lambda source: source.snapshot_age(model.needs))
        for (place, writes), result in zip(accepted.items(), results, strict=True):
            if isinstance(result, RingfenceError):
                outcomes[place] = result
                continue
            written.append(writes)
            if changes[place].scored:
                entries = [_score(node, decision, version) for node, decision in result.decisions]
                outcomes[place] = reply = Scores(str(version), entries, generation.graph_id, age)
                replies.append(reply)
            else:
                outcomes[place] = Written(len(writes) - len(result.overruled), result.overruled)
        self._monitor.scored(replies, "written" if self._commit else "rehearsed")
        if self._commit:
            self._monitor.committed(written)
        return [outcomes[place] for place in range(len(changes))]

    def _reader(self, generation: Generation) -> RowReader:
        if generation.name not in self._readers:
            self._readers = {generation.name: RowReader(generation.schema)}
        return self._readers[generation.name]


def _score(node: str, decision: Decision | None, version: int) -> Score:
    if decision is None:
        return Score(node, None, None, error=GONE)
    earlier = None if decision.version == version else str(decision.version)
    return Score(node, decision.score, decision.flagged, model_version=earlier)
