"""Scoring from a store, and writing transactions together with their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ringfence.errors import ConflictError, InputError, RingfenceError
from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Array, Subgraph
from ringfence.graph.writes import Decision, TransactionWrite, TransferWrite, Write, ids_of
from ringfence.models.model import Model
from ringfence.scoring.scorer import chunks, headline, score_subgraphs
from ringfence.store.editor import Editor
from ringfence.store.source import StoreSource
from ringfence.store.store import Store


class Outcome(NamedTuple):
    """What came of one request."""

    # Its transactions, or the accounts that its transfers touch, in order. One that is erased, or older than
    # the store retains, has no decision.
    decisions: list[tuple[str, Decision | None]]
    overruled: list[str]  # An id for each write that an erasure, or a newer write, overrules.


@dataclass(frozen=True)
class Scores:
    found: NDArray[np.bool_]  # [ids]
    probabilities: NDArray[np.float32]  # [found ids, classes]
    generation: str


def read_subgraphs(source: StoreSource, nodes: Tensor, needs: Needs) -> Iterator[Subgraph[Array]]:
    return (source.arrays(chunk, needs) for chunk in chunks(nodes.numpy(), needs))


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
) -> list[Outcome | RingfenceError]:
    """Apply many requests in one commit and score their transactions; `model` may be None if there are none.

    A request that cannot be applied gets its error in place of an outcome, and changes nothing. Without
    `write` nothing is stored, and no request sees another's writes.
    """
    if write:
        return store.edit(lambda editor: _submit(editor, model, version, requests))

    def rehearse(request: Sequence[Write]) -> Outcome | RingfenceError:
        return store.edit(lambda editor: _submit(editor, model, version, [request]), commit=False)[0]

    return list(map(rehearse, requests))


def _submit(
    editor: Editor, model: Model | None, version: int, requests: Sequence[Sequence[Write]]
) -> list[Outcome | RingfenceError]:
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
        asked.append((scored, overruled))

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
        else Outcome([(node, decisions[node]) for node in one[0]], one[1])
        for one in asked
    ]


def _score(source: StoreSource, model: Model, ids: Sequence[str]) -> Scores:
    nodes, found = source.locate(ids)
    probabilities = score_subgraphs(model, read_subgraphs(source, nodes, model.needs))
    if model.needs.snapshot:
        covered = ~np.isnan(probabilities[:, 0])
        found[found.copy()], probabilities = covered, probabilities[covered]
    return Scores(found, probabilities, source.generation.name)
