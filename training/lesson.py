"""How the candidates are fitted to one fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.partition_source import open_source
from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Subgraph
from ringfence.models.aggregates import Aggregates, View
from ringfence.models.forest import Forest
from ringfence.models.model import Learner, joint_needs, predict_each
from ringfence.models.propagation import WholeGraph
from ringfence.models.trees import Trees
from ringfence.progress import progress
from ringfence.scoring.scorer import subgraphs
from training.batches import Rows
from training.candidates import Candidate, Curves, Grown, Network, Propagated, Votes
from training.checkpoints import Checkpoints
from training.config import TrainConfig
from training.consisgad import fit_consisgad
from training.grand import fit_grand
from training.profiling import most_telling
from training.splits import Fold, Plan
from training.trees import grow

VOCABULARY = 256
SUMMARISED_COLUMNS = {"graph": 64, "transfers": 64, "transactions": 16}


@dataclass(frozen=True)
class Fitted:
    learner: Learner
    curves: Curves = field(default_factory=dict)
    steps: int | None = None  # Of a network, as far as held-out labels let it go.


class Lesson:
    """Fits candidates to one fold, seeing only the labels that the fold allows."""

    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        fold: Fold,
        config: TrainConfig,
        device: torch.device | str,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.graph, self.plan, self.fold, self.config, self.device = graph, plan, fold, config, device
        self.checkpoints = checkpoints
        self.source = open_source(graph, fold.visible, as_labelled=True)
        self._labels = plan.labels[fold.train]
        self._inputs: list[NDArray[np.float32]] = []

    def fit(self, entrants: list[Candidate], earlier: dict[Candidate, Fitted]) -> dict[Candidate, Fitted]:
        """A network that was stopped on an `earlier` fold runs for as many steps again."""
        # The widest view goes first, since it brings the inputs of all the others.
        forests = sorted((each for each in entrants if isinstance(each, Grown)), key=lambda each: -each.view)
        fitted = self._grow(forests)
        for each in entrants:
            steps = earlier[each].steps if earlier else None
            if isinstance(each, Network):
                fitted[each] = self._train(each, steps)
            elif isinstance(each, Propagated):
                fitted[each] = self._propagate(steps)
        return fitted

    def predict(self, fitted: dict[Candidate, Fitted], rows: Rows) -> Votes:
        learners = [each.learner for each in fitted.values()]
        votes = self._read(
            rows, joint_needs(learners), lambda each: predict_each(learners, each).swapaxes(0, 1)
        )
        return dict(zip(fitted, votes.swapaxes(0, 1), strict=True))

    def _read(self, rows: Rows, needs: Needs, compute: Callable[[Subgraph], NDArray[Any]]) -> NDArray[Any]:
        """`compute` of every row's subgraph, in bounded chunks that the ranks share out."""
        return self.source.shared(
            lambda part: np.concatenate([compute(each) for each in subgraphs(self.source, part, needs)]), rows
        )

    def _train(self, network: Network, steps: int | None) -> Fitted:
        fold, source = self.fold, self.source
        seed = self.config.seed + network.again * 2**30
        config = replace(
            self.config.consisgad, scaling=network.scaling, steps=steps or self.config.consisgad.steps
        )
        held_out, kind = None if steps else fold.held_out, torch.device(self.device).type
        identity = (
            self.graph.id,
            fold.train,
            held_out,
            fold.visible,
            self.plan.unlabelled,
            config,
            seed,
            kind,
        )
        fit = fit_consisgad(
            open_source(self.graph, fold.visible, device=self.device, as_labelled=True),
            fold.train,
            held_out,
            config,
            seed=seed,
            unlabelled_rows=self.plan.unlabelled,
            labels=self.plan.labels,
            checkpoint=self.checkpoints.of(source.ranks, *identity) if self.checkpoints else None,
        )
        curves = {
            f"{network.scaling}{'-again' * network.again}/{name}": curve for name, curve in fit.curves.items()
        }
        return Fitted(fit.model, curves, fit.best_step)

    def _propagate(self, epochs: int | None) -> Fitted:
        config = self.config.grand
        fit = fit_grand(
            WholeGraph.read(self.graph, self.graph.needs(()), device=self.device),
            self.plan.labels,
            self.fold.train,
            None if epochs else self.fold.held_out,
            replace(config, epochs=epochs or config.epochs),
            seed=self.config.seed,
        )
        return Fitted(fit.model, fit.curves, fit.best_step)

    def _grow(self, forests: list[Grown]) -> dict[Candidate, Fitted]:
        """The ranks take the forests in turn, and then send each other their trees."""
        classes, config, ranks = len(self.graph.schema.classes), self.config, self.source.ranks
        inputs = {each: self._forest_inputs(each.view) for each in forests}
        grown = {
            each: grow(each.method, inputs[each][1], self._labels, classes, config.forest, config.seed)
            for each in progress(forests[ranks.rank :: ranks.count], "Growing trees")
        }
        for turn, each in enumerate(forests if ranks.count > 1 else []):
            text = grown[each].text.encode() if each in grown else b""
            grown[each] = Trees(ranks.broadcast(text, turn % ranks.count).decode())
        return {each: Fitted(Forest(inputs[each][0], grown[each])) for each in forests}

    def _forest_inputs(self, view: View) -> tuple[Aggregates, NDArray[np.float32]]:
        hops = {View.OWN: 0, View.TWO_HOPS: 2}.get(view, 1)
        fanouts = (self.config.forest.fanout, self.config.forest.second_fanout)[:hops]
        aggregates = replace(self._recipe, view=view, needs=self.graph.needs(fanouts, labels=hops > 0))
        if view >= len(self._inputs):
            rows, needs = self.fold.train, aggregates.needs
            widest = self._read(rows, needs, lambda subgraph: aggregates.compute(subgraph)[-1])
            views = aggregates.compute(self.source.subgraph(torch.tensor(rows[:1]), needs))
            self._inputs = [widest[:, : view.shape[1]] for view in views]
        return aggregates, self._inputs[view]

    @cached_property
    def _recipe(self) -> Aggregates:
        needs = self.graph.needs(())
        values = self.source.subgraph(torch.from_numpy(self.fold.train), needs).levels[0].values.numpy()
        shares = np.bincount(self._labels, minlength=len(self.graph.schema.classes)) / len(self._labels)
        return Aggregates(
            view=View.OWN,
            needs=needs,
            vocabularies=tuple(
                _commonest(column) if described.kind == "category" else ()
                for column, described in zip(values.T, needs.columns, strict=True)
            ),
            summarised=tuple(most_telling(values, self._labels, SUMMARISED_COLUMNS[needs.kind]).tolist()),
            priors=tuple(shares.tolist()),
        )


def _commonest(codes: NDArray[np.float32]) -> tuple[float, ...]:
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return tuple(distinct[order][~np.isnan(distinct[order])][:VOCABULARY].tolist())
