"""From a graph to a calibrated model and its figures."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.models.model import Lineage, Member, Model, joint_needs
from training.batches import Labels, Rows
from training.blending import Blend, choose_blend
from training.candidates import BASELINE, Candidate, Curves, Fitted, Lesson, candidates
from training.config import TrainConfig
from training.evaluation import Floats, evaluate, precision_at_top, ranking
from training.profiling import measure_sway, usual_values
from training.splits import Plan, Split, is_mixed, make_plan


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
) -> Fit:
    """Train without MLflow. A seed and a thread count always give the same model on the CPU."""
    config = config or TrainConfig()
    plan = make_plan(graph, split, config.max_rows, config.seed)
    field = candidates(graph, config)
    baseline = [BASELINE] if graph.needs(()).columns else []
    entrants = list(dict.fromkeys([*field, *baseline]))

    fitted, curves, votes = _hold_out(graph, plan, entrants, config, device)
    blend = choose_blend(field, votes[: len(field)], plan.labels[plan.held_out], config)
    final = Lesson(graph, plan, plan.final, config, device)
    shown = list(dict.fromkeys([*blend.weights, *baseline]))
    if not len(plan.final.held_out):
        fitted = final.fit(shown, fitted)

    model = _assemble(final, blend, fitted, split)
    profile, importance = measure_sway(model, final.source, plan.final.train, plan.labels)
    model = replace(model, profile=profile)

    def predictions(rows: Rows, learners: list[Candidate], votes: NDArray[np.float64]) -> Predictions:
        named = {learner.name: vote for learner, vote in zip(learners, votes, strict=True)}
        blended = model.blend([named[member.name] for member in model.members])
        return Predictions(rows, plan.labels[rows], blended, named)

    parts = {"val": predictions(plan.held_out, entrants, votes)} if plan.folds else {}
    if is_mixed(plan.labels[plan.test]):
        parts["test"] = predictions(plan.test, shown, final.predict([fitted[c] for c in shown], plan.test))
    metrics = {
        f"{part}_{name}": value
        for part, scored in parts.items()
        for name, value in _figures(graph, model, scored, config.top_k).items()
    }
    return Fit(model=model, metrics=metrics, curves=curves, predictions=parts, importance=importance)


def _hold_out(
    graph: Graph, plan: Plan, entrants: list[Candidate], config: TrainConfig, device: torch.device | str
) -> tuple[dict[Candidate, Fitted], Curves, NDArray[np.float64]]:
    """The first fold's learners and curves, and every fold's votes: [entrants, held-out rows, classes]."""
    first: dict[Candidate, Fitted] = {}
    votes = [np.empty((len(entrants), 0, len(graph.schema.classes)))]
    for fold in plan.folds:
        lesson = Lesson(graph, plan, fold, config, device)
        fitted = lesson.fit(entrants, first)
        votes.append(lesson.predict([fitted[entrant] for entrant in entrants], fold.held_out))
        first = first or fitted
    curves = {name: curve for each in first.values() for name, curve in each.curves.items()}
    return first, curves, np.concatenate(votes, axis=1)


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
