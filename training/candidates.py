"""The learners that compete for a place in a model, and how each is fitted to one fold."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.models.aggregates import Aggregates
from ringfence.models.encoding import Scaling
from ringfence.models.forest import Forest
from ringfence.models.model import Learner, joint_needs, predict_each
from ringfence.scoring.scorer import subgraphs
from training.batches import Rows
from training.config import TrainConfig
from training.consisgad import fit_consisgad
from training.splits import Fold, Plan
from training.trees import Method, grow

Curves = dict[str, list[tuple[int, float]]]

VOCABULARY = 256
SUMMARISED_COLUMNS = 64


@dataclass(frozen=True)
class Network:
    scaling: Scaling

    @property
    def name(self) -> str:
        return f"ConsisGAD, {self.scaling} scaling"


@dataclass(frozen=True)
class Trees:
    method: Method
    hops: int

    @property
    def name(self) -> str:
        return f"{self.method}, {('no graph', 'one hop', 'two hops')[self.hops]}"


Candidate = Network | Trees
BASELINE = Trees("random forest", 0)


def candidates(graph: Graph, config: TrainConfig) -> list[Candidate]:
    """With no labels to choose by, the first is used."""
    # A transaction's second hop is mostly its first again, and would be read for every live payment.
    depths = (1, 2) if config.forest.second_fanout and graph.schema.kind != "transactions" else (1,)
    networks: list[Candidate] = [Network(scaling) for scaling in dict.fromkeys(config.scalings)]
    forests: list[Candidate] = [Trees(method, hops) for hops in depths for method in config.forest.methods]
    if config.model == "consisgad":
        return networks
    return list(dict.fromkeys([*forests, BASELINE, *(networks if config.model == "blend" else [])]))


@dataclass(frozen=True)
class Fitted:
    learner: Learner
    curves: Curves = field(default_factory=dict)
    steps: int | None = None  # Of a network, as far as held-out labels let it go.


class Lesson:
    """Fits candidates to one fold, seeing only the labels that the fold allows."""

    def __init__(
        self, graph: Graph, plan: Plan, fold: Fold, config: TrainConfig, device: torch.device | str
    ) -> None:
        self.graph, self.plan, self.fold, self.config, self.device = graph, plan, fold, config, device
        self.source = FolderSource(graph, fold.visible, as_labelled=True)
        self._labels = plan.labels[fold.train]
        self._inputs: dict[int, tuple[Aggregates, NDArray[np.float32]]] = {}

    def fit(self, candidate: Candidate, steps: int | None = None) -> Fitted:
        """A network runs for `steps` if they are given, and is otherwise stopped on the held-out rows."""
        config = self.config
        if isinstance(candidate, Trees):
            aggregates, inputs = self._forest_inputs(candidate.hops)
            classes = len(self.graph.schema.classes)
            trees = grow(candidate.method, inputs, self._labels, classes, config.forest, config.seed)
            return Fitted(Forest(aggregates, trees))
        fit = fit_consisgad(
            FolderSource(self.graph, self.fold.visible, device=self.device, as_labelled=True),
            self.fold.train,
            None if steps else self.fold.held_out,
            replace(config.consisgad, scaling=candidate.scaling, steps=steps or config.consisgad.steps),
            seed=config.seed,
            unlabelled_rows=self.plan.unlabelled,
            labels=self.plan.labels,
        )
        return Fitted(fit.model, fit.curves, fit.best_step)

    def predict(self, learners: list[Learner], rows: Rows) -> NDArray[np.float64]:
        """[learners, rows, classes]"""
        chunks = subgraphs(self.source, rows, joint_needs(learners))
        return np.concatenate([predict_each(learners, subgraph) for subgraph in chunks], axis=1)

    def _forest_inputs(self, hops: int) -> tuple[Aggregates, NDArray[np.float32]]:
        if hops not in self._inputs:
            fanouts = (self.config.forest.fanout, self.config.forest.second_fanout)[:hops]
            aggregates = replace(self._recipe, needs=self.graph.needs(fanouts, labels=hops > 0))
            chunks = subgraphs(self.source, self.fold.train, aggregates.needs)
            self._inputs[hops] = aggregates, np.concatenate([aggregates.compute(each) for each in chunks])
        return self._inputs[hops]

    @cached_property
    def _recipe(self) -> Aggregates:
        needs = self.graph.needs(())
        values = self.source.subgraph(torch.from_numpy(self.fold.train), needs).levels[0].values.numpy()
        shares = np.bincount(self._labels, minlength=len(self.graph.schema.classes)) / len(self._labels)
        return Aggregates(
            needs=needs,
            vocabularies=tuple(
                _commonest(column) if described.kind == "category" else ()
                for column, described in zip(values.T, needs.columns, strict=True)
            ),
            summarised=_most_telling(values, self._labels),
            priors=tuple(shares.tolist()),
        )


def _commonest(codes: NDArray[np.float32]) -> tuple[float, ...]:
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return tuple(distinct[order][~np.isnan(distinct[order])][:VOCABULARY].tolist())


def _most_telling(values: NDArray[np.float32], labels: NDArray[np.int64]) -> tuple[int, ...]:
    """The columns whose mean differs most between classes. Only a very wide table loses any."""
    values = np.nan_to_num(values).astype(np.float64)
    between = sum(
        np.mean(labels == label) * (values[labels == label].mean(axis=0) - values.mean(axis=0)) ** 2
        for label in np.unique(labels)
    )
    explained = between / (values.var(axis=0) + 1e-12)
    return tuple(np.sort(np.argsort(-explained, kind="stable")[:SUMMARISED_COLUMNS]).tolist())
