"""From a graph to a calibrated model and its figures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ringfence.graph.folder import Graph
from ringfence.models.model import Lineage, Member, Model, joint_needs
from training.batches import Labels, Rows
from training.blending import Blend, choose_blend
from training.candidates import BASELINE, Candidate, Curves, Network, Votes, candidates
from training.checkpoints import Checkpoints
from training.config import TrainConfig
from training.evaluation import Floats, evaluate, merit, precision_at_top, ranking
from training.lesson import Fitted, Lesson
from training.profiling import measure_sway, usual_values
from training.splits import Fold, Plan, Split, is_mixed, make_plan


@dataclass(frozen=True)
class Predictions:
    """For labelled rows that fitted nothing which scored them."""

    rows: Rows
    labels: Labels
    model: Floats  # [rows, classes]
    learners: dict[str, Floats]  # The same for each of these alone, the baseline among them.


@dataclass(frozen=True, kw_only=True)
class Fit:
    model: Model
    metrics: dict[str, float]  # Named after their part, as in `val_auprc`.
    curves: Curves
    predictions: dict[str, Predictions]  # For "val" and "test", where each has two classes.
    importance: dict[str, float]


def fit(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    split: Split = None,
    device: torch.device | str = "cpu",
    checkpoints: Checkpoints | None = None,
) -> Fit:
    """Train without MLflow. A seed and a thread count always give the same model on the CPU."""
    config = config or TrainConfig()
    graph.verify()
    plan = make_plan(graph, split, config.max_rows, config.seed)
    field = candidates(graph, config, len(plan.final.train))
    baseline = [BASELINE] if graph.needs(()).columns else []

    lesson = partial(Lesson, graph, plan, config=config, device=device, checkpoints=checkpoints)
    fitted, votes = _hold_out(graph, plan, list(dict.fromkeys([*field, *baseline])), lesson)
    curves = {name: curve for each in fitted.values() for name, curve in each.curves.items()}
    contest = {candidate: vote for candidate, vote in votes.items() if candidate in field}
    blend = choose_blend(contest, plan.labels[plan.held_out], config)
    final = lesson(plan.final)
    shown = list(dict.fromkeys([*blend.weights, *baseline]))
    if not len(plan.final.held_out):
        fitted = final.fit(shown, fitted)

    model = _assemble(final, blend, fitted, split)
    profile, importance = measure_sway(model, final.source, plan.final.train, plan.labels)
    model = replace(model, profile=profile)

    def predictions(rows: Rows, votes: Votes) -> Predictions:
        blended = model.blend(np.array([votes[member] for member in blend.weights]))
        return Predictions(rows, plan.labels[rows], blended, {each.name: votes[each] for each in votes})

    parts = {"val": predictions(plan.held_out, votes)} if plan.folds else {}
    if is_mixed(plan.labels[plan.test]):
        parts["test"] = predictions(plan.test, final.predict({c: fitted[c] for c in shown}, plan.test))
    metrics = {
        f"{part}_{name}": value
        for part, scored in parts.items()
        for name, value in _figures(graph, model, scored, config.top_k).items()
    }
    return Fit(model=model, metrics=metrics, curves=curves, predictions=parts, importance=importance)


def _hold_out(
    graph: Graph, plan: Plan, entrants: list[Candidate], lesson_on: Callable[[Fold], Lesson]
) -> tuple[dict[Candidate, Fitted], Votes]:
    """The first fold's learners, and the votes on all held-out rows of those that stayed the course."""
    first: dict[Candidate, Fitted] = {}
    votes: Votes = {entrant: np.empty((0, len(graph.schema.classes))) for entrant in entrants}
    for fold in plan.folds:
        if first:
            votes = _without_weaker_networks(votes, plan.labels[plan.held_out])
        lesson = lesson_on(fold)
        fitted = lesson.fit(list(votes), first)
        latest = lesson.predict(fitted, fold.held_out)
        votes = {entrant: np.concatenate([earlier, latest[entrant]]) for entrant, earlier in votes.items()}
        first = first or fitted
    return first, votes


def _without_weaker_networks(votes: Votes, labels: Labels) -> Votes:
    """A network takes as long as all the forests, so only the best scaling so far goes on to another fold."""
    networks = [entrant for entrant in votes if isinstance(entrant, Network)]
    labels = labels[: len(next(iter(votes.values())))]
    if not is_mixed(labels):
        return votes
    weaker = sorted(networks, key=lambda network: -merit(labels, votes[network]))[1:]
    return {entrant: vote for entrant, vote in votes.items() if entrant not in weaker}


def _assemble(final: Lesson, blend: Blend, fitted: dict[Candidate, Fitted], split: Split) -> Model:
    graph, plan = final.graph, final.plan
    members = tuple(Member(each.name, weight, fitted[each].learner) for each, weight in blend.weights.items())
    needs = joint_needs([member.learner for member in members])
    return Model(
        kind=final.config.model,
        classes=graph.schema.classes,
        members=members,
        calibration=blend.calibration,
        threshold=blend.threshold,
        profile=usual_values(final.source, needs, plan.final.train, plan.labels),
        lineage=Lineage(
            graph_id=graph.id,
            split=split if isinstance(split, str) else None,
            settings=final.config.model_dump(mode="json"),
            fitted=graph.keys[plan.final.train],
            held_out=graph.keys[plan.held_out],
            held_out_scores=blend.held_out,
        ),
    )


def _figures(graph: Graph, model: Model, scored: Predictions, top_k: int) -> dict[str, float]:
    figures = evaluate(scored.labels, scored.model, model.threshold)
    if graph.times is not None and len(model.classes) == 2:
        times = graph.times[scored.rows]
        figures["daily_top_precision"] = precision_at_top(scored.labels, scored.model[:, 1], times, top_k)
    if BASELINE.name in scored.learners:
        alone = ranking(scored.labels, scored.learners[BASELINE.name])
        figures |= {f"{name}_without_graph": value for name, value in alone.items()}
    return figures
