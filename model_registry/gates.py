"""What a candidate must show before it replaces the champion. docs/promotion.md gives the rules."""

from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from model_registry.bootstrap import CONFIDENCE, compare
from model_registry.evidence import MIN_RARE, Evidence, gather, rare_count
from ringfence.errors import MismatchError
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.models.model import Model
from ringfence.scoring.scorer import score_nodes
from ringfence.scoring.traffic import typical_rows

TOLERANCE = 0.01  # Of AUPRC. A smaller loss passes, however sure it is.
LARGEST_DOUBT = 0.05  # A larger loss never passes, however unsure it is.
ALERT_JUMP = 1.5

MORE_LABELS = (
    "Post more labels and run `ringfence retrain`, train both with the same --split, "
    "or skip the gates with `ringfence promote --force`."
)


@dataclass(frozen=True)
class Verdict:
    result: Literal["pass", "fail", "too few labels"]
    reason: str
    figures: dict[str, float] = field(default_factory=dict)


def check_fits(model: Model, graph: Graph) -> None:
    """Raise `MismatchError` unless the model can score this graph, in the graph's own classes."""
    model.needs.check(graph.needs(()))
    if model.classes != graph.schema.classes:
        raise MismatchError(
            f"The model's classes are {', '.join(model.classes)}, and the graph's are "
            f"{', '.join(graph.schema.classes)}. Train on this graph."
        )


def judge(candidate: Model, champion: Model, graph: Graph) -> Verdict:
    """Raises `MismatchError` if the candidate does not fit the graph."""
    check_fits(candidate, graph)
    try:
        check_fits(champion, graph)
    except MismatchError:
        return Verdict("pass", "It fits the graph, which the champion no longer does.")
    evidence = gather(candidate, champion, graph)
    if evidence is None:
        lack = f"Fewer than {MIN_RARE} labels outside the commonest class are new to both models."
        return Verdict("too few labels", f"{lack} {MORE_LABELS}")

    auprc = compare(evidence.labels, evidence.weights, evidence.candidate, evidence.champion)
    figures = {f"auprc_{name}": value for name, value in asdict(auprc).items()}
    figures |= {"labels": len(evidence.labels), "rare_labels": rare_count(evidence.labels)}
    lead = auprc.candidate - auprc.champion
    summary = (
        f"AUPRC is {auprc.candidate:.3f} against the champion's {auprc.champion:.3f}, on "
        f"{len(evidence.labels):,} {'out-of-fold' if evidence.out_of_fold else 'unseen'} labels "
        f"({lead:+.3f}; {CONFIDENCE:.0%} interval {auprc.low:+.3f} to {auprc.high:+.3f})."
    )
    if lead < -TOLERANCE and auprc.high < 0:
        return Verdict("fail", f"It is worse: {summary}", figures)
    if lead < -LARGEST_DOUBT:
        return Verdict("too few labels", f"It may be worse: {summary} {MORE_LABELS}", figures)
    if len(candidate.classes) == 2 and (jump := _unsupported_alerts(candidate, champion, graph, evidence)):
        return Verdict("fail", jump, figures)
    return Verdict("pass", summary, figures)


def _unsupported_alerts(candidate: Model, champion: Model, graph: Graph, evidence: Evidence) -> str | None:
    """Counted on typical nodes, labelled or not, since those are what will fill the review queue."""
    rows, source = typical_rows(graph), FolderSource(graph)
    ours, theirs = (
        np.count_nonzero(score_nodes(model, source, rows)[:, 1] >= model.threshold)
        for model in (candidate, champion)
    )
    # A few alerts more or less are chance.
    if ours <= ALERT_JUMP * theirs + 2 * np.sqrt(theirs + 1):
        return None
    our_f1 = _f1(evidence, evidence.candidate[:, 1] >= candidate.threshold)
    their_f1 = _f1(evidence, evidence.champion[:, 1] >= champion.threshold)
    if our_f1 > their_f1:
        return None
    return (
        f"It flags {ours / len(rows):.2%} of nodes against the champion's {theirs / len(rows):.2%}, and the "
        f"labels do not support that: its F1 is {our_f1:.3f} against {their_f1:.3f}. "
        "If you want the extra alerts, run `ringfence promote --force`."
    )


def _f1(evidence: Evidence, flagged: NDArray[np.bool_]) -> float:
    weights, fraud = evidence.weights, evidence.labels == 1
    return float(2 * weights[flagged & fraud].sum() / (weights[flagged].sum() + weights[fraud].sum()))
