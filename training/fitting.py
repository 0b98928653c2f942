"""From a graph to a calibrated model and its figures."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.models.calibration import Calibration
from ringfence.models.model import Lineage, Member, Model
from ringfence.scoring.scorer import score_nodes
from training.blending import calibrate, choose_weights
from training.candidates import Lesson, Trees, candidates
from training.config import TrainConfig
from training.evaluation import choose_threshold, evaluate
from training.splits import Split, is_mixed, make_plan


@dataclass(frozen=True)
class Fit:
    model: Model
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]


def fit(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    split: Split = None,
    device: torch.device | str = "cpu",
) -> Fit:
    config = config or TrainConfig()
    plan = make_plan(graph, split, config.max_rows, config.seed)
    field = candidates(graph, config)
    classes = len(graph.schema.classes)
    votes, fitted = [], {}
    for fold in plan.folds:
        lesson = Lesson(graph, plan, fold, config, device)
        fitted = {each: lesson.fit(each, fitted[each].steps if fitted else None) for each in field}
        votes.append(lesson.predict([each.learner for each in fitted.values()], fold.held_out))
    weights, calibration, threshold, metrics = (
        np.eye(len(field))[0],
        Calibration((1.0,) * classes, (0.0,) * classes),
        0.5,
        {},
    )
    if votes:
        pooled, labels = np.concatenate(votes, axis=1), plan.labels[plan.held_out]
        prices = np.array(
            [
                config.second_hop_gain if isinstance(c, Trees) and c.view == 3 else config.member_gain
                for c in field
            ]
        )
        weights = choose_weights(pooled, labels, prices, 1 if config.model == "consisgad" else 3)
        blended = np.tensordot(weights, pooled, 1)
        calibration = calibrate(blended, labels)
        held: NDArray[np.float64] = calibration.apply(blended)
        if classes == 2:
            threshold = choose_threshold(labels, held[:, 1], config.precision, config.alert_rate)
        metrics = {f"val_{name}": value for name, value in evaluate(labels, held, threshold).items()}
    lesson = Lesson(graph, plan, plan.final, config, device)
    kept = {each: float(weight) for each, weight in zip(field, weights, strict=True) if weight}
    if not len(plan.final.held_out):
        fitted = {each: lesson.fit(each, fitted[each].steps if fitted else None) for each in kept}
    model = Model(
        kind=config.model,
        classes=graph.schema.classes,
        members=tuple(Member(each.name, weight, fitted[each].learner) for each, weight in kept.items()),
        calibration=calibration,
        threshold=threshold,
        lineage=Lineage(
            graph_id=graph.id,
            split=split if isinstance(split, str) else None,
            settings=config.model_dump(mode="json"),
            fitted=graph.keys[plan.final.train],
            held_out=graph.keys[plan.held_out],
        ),
    )
    if is_mixed(plan.labels[plan.test]):
        tested = evaluate(plan.labels[plan.test], score_nodes(model, lesson.source, plan.test), threshold)
        metrics |= {f"test_{name}": value for name, value in tested.items()}
    return Fit(model, metrics, {})
