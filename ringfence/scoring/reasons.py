"""Why a node has its score: what the score would lose or gain without each of a few things.

Trying everything would cost one score per feature and neighbour. So the model's `Profile` draws up a
shortlist, and each thing on it is then removed and the node scored again. Every amount is exact.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.keys import category_code
from ringfence.graph.schema import NO_LABEL, Needs
from ringfence.graph.subgraph import Source, Subgraph
from ringfence.models.model import Model
from ringfence.models.profile import features
from ringfence.scoring.removal import Removals
from ringfence.scoring.scorer import Nodes, headline, score_nodes, scored_class, subgraphs

Kind = Literal["feature", "relation", "neighbour"]

SHORTLIST: dict[Kind, int] = {"feature": 5, "relation": 2, "neighbour": 2}
REASONS = 5
DECIMALS = 3  # Well above the rounding noise of a network, which varies with the batch.


@dataclass(frozen=True)
class Reason:
    kind: Kind
    name: str  # The user's own name for the column or relation, or the neighbour's id.
    amount: float  # The score's log-odds, less those without this. A positive one raised the score.
    value: float | str | None  # The feature's value, the relation's degree or the neighbour's known label.

    def __str__(self) -> str:
        measure = {"feature": "value", "relation": "degree", "neighbour": "label"}[self.kind]
        value = f"{self.value:.6g}" if isinstance(self.value, float) else self.value
        detail = "" if value is None else f" ({measure} {value})"
        return f"{self.amount:+.3f}  {self.kind:9}  {self.name}{detail}"


@dataclass(frozen=True)
class Explanation:
    node_id: str
    score: float
    flagged: bool
    reasons: list[Reason]


@dataclass(frozen=True)
class Suspects:
    """Things to remove from each node of a batch, one at a time."""

    kinds: list[Kind]  # [suspects]
    places: NDArray[np.int64]  # [batch, suspects]. A feature, a relation, or a slot of the flattened hop.

    def mark(self, removals: Removals, subgraph: Subgraph, suspect: int, copies: NDArray[np.int64]) -> None:
        """Leave one suspect out of the given copies."""
        rows = removals.rows[copies]
        kind, places = self.kinds[suspect], self.places[rows, suspect]
        if kind == "feature":
            removals.features[copies, places] = True
        elif kind == "relation":
            removals.relations[copies, places] = True
        else:
            # An account can be a neighbour many times over.
            index, mask = subgraph.hops[0].index.numpy()[rows], subgraph.hops[0].mask.numpy()[rows]
            slots = (np.arange(len(rows)), *np.divmod(places, index.shape[2]))
            removals.neighbours[copies] |= (index == index[slots][:, None, None]) & mask[slots][:, None, None]


def explain_id(model: Model, source: Source, node_id: str) -> Explanation:
    if not model.needs.sampled:
        raise InputError(
            "GRAND, and a network with a fan-out of all, give no reasons. Use another --version."
        )
    nodes, found = source.locate([node_id])
    if not found.all():
        raise InputError(f"The graph has no node {node_id!r}.")
    score = float(headline(score_nodes(model, source, nodes))[0])
    return Explanation(node_id, score, score >= model.threshold, explain_nodes(model, source, nodes)[0])


def explain_nodes(model: Model, source: Source, nodes: Nodes) -> list[list[Reason]]:
    """Each node's reasons, the largest first. One that changes nothing is left out."""
    if not model.needs.sampled:
        return [[] for _ in range(len(nodes))]
    chunks = subgraphs(source, nodes, model.needs, copies=sum(SHORTLIST.values()))
    return [reasons for subgraph in chunks for reasons in _explain(model, source, subgraph)]


def shortlist(model: Model, subgraph: Subgraph) -> Suspects:
    promise: dict[Kind, NDArray[np.floating]] = {"feature": model.profile.expected_sway(features(subgraph))}
    if subgraph.hops:
        index, mask = subgraph.hops[0].index.numpy(), subgraph.hops[0].mask.numpy()
        sway = model.profile.expected_sway(subgraph.levels[1].values.numpy()).sum(axis=1)
        known_fraud = (subgraph.visible_labels().numpy() > 0) & model.needs.labels
        # One of a few counts for more than one of many.
        each = (1 + sway[index]) * (1 + known_fraud) / mask.sum(axis=2, keepdims=True).clip(min=1) * mask
        promise |= {"relation": each.sum(axis=2), "neighbour": _once(each, index).reshape(len(each), -1)}
    best = {kind: np.argsort(-each, kind="stable")[:, : SHORTLIST[kind]] for kind, each in promise.items()}
    return Suspects([kind for kind, places in best.items() for _ in places.T], np.hstack([*best.values()]))


def _once(promise: NDArray[np.floating], index: NDArray[np.int64]) -> NDArray[np.floating]:
    """Keeps the promise of only the first slot in which each neighbour appears."""
    pairs = index + (index.max() + 1) * np.arange(len(index))[:, None, None]
    _, first = np.unique(np.where(promise > 0, pairs, -1), return_index=True)
    kept = np.zeros(promise.size)
    kept[first] = promise.ravel()[first]
    return kept


def amounts(model: Model, subgraph: Subgraph, suspects: Suspects) -> NDArray[np.float64]:
    """[batch, suspects]: what each suspect adds to the log-odds of each node's score.

    A difference of probabilities would vanish for the surest alerts, which most need their reasons.
    """
    copies = len(suspects.kinds) + 1
    removals = Removals.none(subgraph, copies)
    for suspect in range(copies - 1):
        suspects.mark(removals, subgraph, suspect, np.arange(suspect + 1, len(removals.rows), copies))
    altered = removals.apply(subgraph, model.needs, model.profile.typical)
    probabilities = model.predict(altered).numpy().reshape(len(subgraph), copies, -1).astype(np.float64)
    scored = np.eye(len(model.classes), dtype=bool)[scored_class(probabilities[:, 0]), None]
    chance, against = (
        (probabilities * side).sum(axis=2) + np.finfo(np.float32).tiny for side in (scored, ~scored)
    )
    log_odds = np.log(chance / against)
    return np.asarray(np.round(log_odds[:, :1] - log_odds[:, 1:], DECIMALS))


def _explain(model: Model, source: Source, subgraph: Subgraph) -> list[list[Reason]]:
    suspects = shortlist(model, subgraph)
    moved = amounts(model, subgraph, suspects)
    values, degrees = features(subgraph), subgraph.levels[0].degrees.numpy()
    ids, labels = _neighbours(source, subgraph, suspects)

    def reason(row: int, suspect: int) -> Reason:
        kind, place, amount = suspects.kinds[suspect], suspects.places[row, suspect], moved.item(row, suspect)
        if kind == "feature":
            name, value = _feature(model.needs, place, values[row, place])
            return Reason(kind, name, amount, value)
        if kind == "relation":
            return Reason(kind, model.needs.relations[place], amount, degrees.item(row, place))
        label = labels[row, place]
        return Reason(kind, ids[row, place], amount, None if label == NO_LABEL else model.classes[label])

    explained = []
    for row, order in enumerate(np.argsort(-np.abs(moved), kind="stable").tolist()):
        reasons = dict.fromkeys(reason(row, suspect) for suspect in order if moved[row, suspect])
        explained.append(list(reasons)[:REASONS])
    return explained


def _neighbours(
    source: Source, subgraph: Subgraph, suspects: Suspects
) -> tuple[dict[tuple[int, int], str], NDArray[np.int64]]:
    """The id of each shortlisted neighbour by (row, slot), and the visible label in every slot."""
    if not subgraph.hops:
        return {}, np.empty(0, np.int64)
    index, mask = subgraph.hops[0].index.flatten(1).numpy(), subgraph.hops[0].mask.flatten(1).numpy()
    slots = suspects.places[:, np.equal(suspects.kinds, "neighbour")].tolist()
    pairs = [(row, slot) for row, own in enumerate(slots) for slot in own if mask[row, slot]]
    nodes = subgraph.levels[1].nodes[torch.tensor([index[pair] for pair in pairs], dtype=torch.int64)]
    return dict(zip(pairs, source.ids(nodes), strict=True)), subgraph.visible_labels().flatten(1).numpy()


def _feature(needs: Needs, place: int, value: np.float32) -> tuple[str, float | str | None]:
    """A feature's name, and its value in the user's terms. A rare category's text is not kept."""
    number = None if np.isnan(value) else float(str(value))  # 0.1, not the float32 nearest to it.
    if place >= len(needs.columns):
        return needs.context[place - len(needs.columns)], number
    column = needs.columns[place]
    if column.kind == "category":
        return column.name, next((text for text in column.categories if category_code(text) == value), None)
    if column.kind == "date" and number is not None and needs.kind != "transactions":
        return column.name, str(np.datetime64(int(number // 1), "D"))
    return column.name, number
