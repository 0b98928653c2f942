"""Scoring from a store, and writing transactions together with their scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import ConflictError, InputError, RingfenceError
from ringfence.graph.writes import Decision, TransactionWrite, TransferWrite, Write, ids_of
from ringfence.models.model import Model
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.store.editor import Editor
from ringfence.store.source import StoreSource
from ringfence.store.store import Store

# A request's transactions, or the accounts that its transfers touch, in order. One that is erased, or
# older than the store retains, has no decision. For any other request: the ids whose writes were overruled.
Verdicts = list[tuple[str, Decision | None]]


@dataclass(frozen=True)
class Scores:
    found: NDArray[np.bool_]  # [ids]
    probabilities: NDArray[np.float32]  # [found ids, classes]
    generation: str


def score_ids(store: Store, model: Model, ids: Sequence[str]) -> Scores:
    """Score ids against one generation of the store."""
    return store.read(lambda source: _score(source, model, ids))


def submit(
    store: Store,
    model: Model | None,
    version: int,
    requests: Sequence[Sequence[Write]],
    *,
    write: bool = True,
) -> list[Verdicts | RingfenceError]:
    """Apply many requests in one commit and score their transactions; `model` may be None if there are none.

    A request that cannot be applied gets its error in place of verdicts, and changes nothing. Without
    `write` nothing is stored, and no request sees another's writes.
    """
    if write:
        return store.edit(lambda editor: _submit(editor, model, version, requests))

    def rehearse(request: Sequence[Write]) -> Verdicts | RingfenceError:
        return store.edit(lambda editor: _submit(editor, model, version, [request]), commit=False)[0]

    return list(map(rehearse, requests))


def _submit(
    editor: Editor, model: Model | None, version: int, requests: Sequence[Sequence[Write]]
) -> list[Verdicts | RingfenceError]:
    editor.prefetch([write for request in requests for write in request])
    remembers = editor.schema.kind == "transactions"
    decisions: dict[str, Decision | None] = {}
    asked: list[tuple[list[str], list[str]] | RingfenceError] = []
    for request in requests:
        try:
            editor.check(request)
        except (InputError, ConflictError) as error:
            asked.append(error)
            continue
        overruled = editor.apply(request)
        accounts = (node for w in request if isinstance(w, TransferWrite) for node in ids_of(w))
        scored = [*(w.id for w in request if isinstance(w, TransactionWrite)), *dict.fromkeys(accounts)]
        decisions |= {node: editor.decision(node) if remembers else None for node in scored}
        asked.append((scored, [] if scored else overruled))

    if model is not None and (
        undecided := [node for node, decision in decisions.items() if decision is None]
    ):
        editor.flush()
        scores = _score(StoreSource(editor.draft), model, undecided)
        found = (node for node, present in zip(undecided, scores.found, strict=True) if present)
        # As it will be stored, so that a retry is flagged exactly as the first reply was.
        threshold = float(np.float32(model.threshold))
        made = (Decision(score, threshold, version) for score in headline(scores.probabilities).tolist())
        first = dict(zip(found, made, strict=True))
        decisions |= first
        editor.decide(first)
    return [
        one
        if isinstance(one, RingfenceError)
        else [*((node, decisions[node]) for node in one[0]), *((node, None) for node in one[1])]
        for one in asked
    ]


def _score(source: StoreSource, model: Model, ids: Sequence[str]) -> Scores:
    nodes, found = source.locate(ids)
    probabilities = score_nodes(model, source, nodes)
    if model.needs.snapshot:
        covered = ~np.isnan(probabilities[:, 0])
        found[found.copy()], probabilities = covered, probabilities[covered]
    return Scores(found, probabilities, source.generation.name)
