"""Fit GRAND to a whole graph: Algorithm 1 of its paper, and its settings."""

import copy
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ringfence.errors import InputError
from ringfence.models.classifiers import Classifier
from ringfence.models.encoding import Scaler, Scaling
from ringfence.models.grand import Architecture, Grand, GrandNetwork
from ringfence.models.propagation import WholeGraph
from ringfence.progress import progress
from training.batches import Labels, Rows
from training.perturbations import Draw, Perturbation, RandomPropagation
from training.ranges import check_settings
from training.replay import Replayed

SCALER_SAMPLE = 4096
MOMENT_DRAWS = 8
BLOCK = 32  # Columns of X̄ that are formed at a time, so that they stay in the processor's cache.
BLIND_EPOCHS = 500  # With no validation labels to stop on.
SPARSE = 0.2  # Inputs with fewer nonzero values than this, and none negative, are taken for counts of words.
RANGES = {
    "order": (0, 100),
    "layers": (1, 32),
    "width": (1, 1024),
    "input_dropout": (0, 0.95),
    "dropout": (0, 0.95),
    "drop_rate": (0, 0.95),
    "samples": (1, 64),
    "consistency_weight": (0, 100),
    "temperature": (0.01, 10),
    "epochs": (1, 10**6),
    "patience": (1, 10**6),
    "learning_rate": (1e-6, 1),
    "weight_decay": (0, 10),
}


@dataclass(frozen=True, kw_only=True)
class GrandConfig:
    """The defaults are the authors' for Cora. docs/grand.md explains each setting."""

    scaling: Scaling | None = None
    order: int = 8  # K
    classifier: Classifier = "mlp"
    layers: int = 2
    width: int = 32
    input_dropout: float = 0.5
    dropout: float = 0.5
    batch_norm: bool = False

    perturbation: Perturbation = "dropnode"
    drop_rate: float = 0.5  # δ
    samples: int = 4  # S
    consistency_weight: float = 1.0  # λ
    temperature: float = 0.5  # T

    epochs: int | None = None
    patience: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4

    def __post_init__(self) -> None:
        check_settings(self, "grand", RANGES)


class Figures(NamedTuple):
    supervised_loss: float  # Equation 1
    consistency_loss: float  # Equation 3
    train_loss: float  # This one and the next are without noise.
    val_loss: float
    val_accuracy: float


@dataclass(frozen=True)
class Fit:
    model: Grand
    curves: dict[str, list[tuple[int, float]]]  # Of (epoch, value).
    best_step: int


class Trainer:
    """Full-batch training on the graph's device. It draws on torch's global random state."""

    def __init__(
        self, graph: WholeGraph, labels: Labels, train_rows: Rows, val_rows: Rows, config: GrandConfig
    ) -> None:
        device = graph.values.device
        self.config, self.adjacency = config, graph.adjacency
        self.labels, self.train_rows, self.val_rows = (
            torch.tensor(array, dtype=torch.int64, device=device) for array in (labels, train_rows, val_rows)
        )
        self.network = _untrained(graph, config).to(device)
        self.inputs = self.network.scaler(graph.values)
        self.propagation = RandomPropagation(
            graph.adjacency, config.perturbation, config.drop_rate, config.order
        )
        self.squares = self._moments()[1] if config.input_dropout and not config.batch_norm else None
        if config.perturbation != "dropedge":
            # The authors do not rescale what is kept, and their weight decay was chosen for that scale.
            self.network.scale *= 1 - config.drop_rate
        if config.batch_norm:
            # Over a whole graph, a batch's statistics hardly differ from their means.
            mean, square = (moment.mean(0) for moment in self._moments())
            self.network.centre = mean
            self.network.scale /= ((square - mean**2).clamp(min=0) * self.network.scale**2 + 1e-5).sqrt()
        self.optimizer = torch.optim.Adam(
            self.network.parameters(),
            config.learning_rate,
            weight_decay=config.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )

    def epoch(self) -> Tensor:
        """Lines 2 to 8, then a pass without noise. Gives the `Figures`, still on the device."""
        logits = self.network.train().classify(self.augmentations(), self.adjacency)
        targets = self.labels[self.train_rows, None].expand(-1, self.config.samples)
        supervised = cross_entropy(logits.index_select(0, self.train_rows).transpose(1, 2), targets)
        consistency = consistency_loss(logits.softmax(2), self.config.temperature)
        self.optimizer.zero_grad()
        torch.autograd.backward(supervised + self.config.consistency_weight * consistency)
        self.optimizer.step()
        with torch.no_grad():
            clean = self.network.eval()(self.inputs, self.adjacency)
            losses = [cross_entropy(clean[r], self.labels[r]) for r in (self.train_rows, self.val_rows)]
            right = (clean.argmax(1) == self.labels)[self.val_rows]
            return torch.stack([supervised, consistency, *losses, right.float().mean()])

    def augmentations(self) -> Tensor:
        """[n, S, width] the first layer's products with S draws of X̄, after dropout.

        Without batch norm, X̄ is never formed. Dropout at rate p adds noise of variance p/(1−p) · X̄²W² to
        X̄W, so that noise is drawn instead, as a Gaussian (Wang and Manning, 2013), with X̄² at its mean.
        """
        draw, rate = self.propagation.draw(self.config.samples), self.config.input_dropout
        if rate and self.config.batch_norm:
            return self._after_dropout(draw)
        weights = self.network.projection()
        products = draw(self.inputs, lambda inputs: inputs @ weights)
        if self.squares is None:
            return products
        spread = (self.squares @ weights.square() * (rate / (1 - rate))).clamp(min=1e-12).sqrt()
        return torch.addcmul(products, spread[:, None], torch.randn_like(products))

    def _after_dropout(self, draw: Draw) -> Tensor:
        """The products with real dropout, for which a Gaussian is a poor stand-in after batch norm."""
        network, keep = self.network, 1 - self.config.input_dropout
        offsets = network.offsets()
        # The classifier adds every input's offset, and only those of the inputs that are kept should count.
        products = -offsets.sum(0)
        for inputs, weights, shifts in zip(
            self.inputs.split(BLOCK, 1),
            (network.projection() / keep).split(BLOCK),
            (offsets / keep).split(BLOCK),
            strict=True,
        ):
            propagated = draw(inputs, torch.positive).flatten(0, 1)
            kept = _coins(propagated, keep)
            products = products.addmm(propagated.mul_(kept), weights).addmm_(kept, shifts)
        return products.view(len(self.inputs), self.config.samples, -1)

    def _moments(self) -> tuple[Tensor, Tensor]:
        """The [n, inputs] means of X̄ and of X̄² over the perturbations."""
        means, squares = torch.zeros_like(self.inputs), torch.zeros_like(self.inputs)
        for _ in range(MOMENT_DRAWS):
            draw = self.propagation.draw(1)(self.inputs, torch.positive)[:, 0]
            means.add_(draw, alpha=1 / MOMENT_DRAWS)
            squares.addcmul_(draw, draw, value=1 / MOMENT_DRAWS)
        return means, squares


def _coins(like: Tensor, chance: float) -> Tensor:
    """Ones with this chance, and else zeros. A CPU draws serially, so there one word makes four, to 2⁻¹⁶."""
    if like.is_cuda:
        return torch.rand_like(like).lt_(chance)
    words = like.new_empty(-(-like.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: like.numel()].view_as(like)
    return draws.to(like.dtype).lt_(chance * 2**16 - 2**15)


def consistency_loss(probabilities: Tensor, temperature: float) -> Tensor:
    """Equations 2 and 3: how far [n, S, classes] predictions lie from their sharpened mean."""
    sharpened = (probabilities.detach().mean(1, keepdim=True).log() / temperature).softmax(2)
    return (probabilities - sharpened).square().sum(2).mean()


def fit_grand(
    graph: WholeGraph,
    labels: Labels,
    train_rows: Rows,
    val_rows: Rows | None,
    config: GrandConfig,
    *,
    seed: int,
) -> Fit:
    """Fit the labels of `train_rows`, and keep the epoch with the least loss on `val_rows`, or else the last.

    `labels` has a class for every row; no others are read. Every node takes part in the consistency loss.
    """
    device, val_rows = graph.values.device, np.asarray(() if val_rows is None else val_rows, np.int64)
    epochs = config.epochs or (5000 if len(val_rows) else BLIND_EPOCHS)
    curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        trainer = Trainer(graph, labels, train_rows, val_rows, config)
        run_epoch = Replayed(trainer.epoch, device)
        best, least_loss, most_right = trainer.network, math.inf, 0.0
        best_epoch, last_gain = epochs, 0
        for epoch in progress(range(1, epochs + 1), "Training GRAND"):
            figures = Figures(*run_epoch().tolist())
            if not math.isfinite(figures.train_loss):
                raise InputError(f"Training diverged by epoch {epoch}. Lower learning_rate.")
            for name, value in figures._asdict().items():
                if math.isfinite(value):
                    curves[name].append((epoch, value))
            if not len(val_rows):
                continue
            if figures.val_loss < least_loss:
                best, least_loss = copy.deepcopy(trainer.network), figures.val_loss
                best_epoch = last_gain = epoch
            if figures.val_accuracy > most_right:
                most_right, last_gain = figures.val_accuracy, epoch
            if epoch - last_gain >= config.patience:
                break
    return Fit(Grand.of(best, graph.needs), dict(curves), best_epoch)


def _untrained(graph: WholeGraph, config: GrandConfig) -> GrandNetwork:
    if not graph.needs.columns:
        raise InputError("GRAND propagates features, and this graph has none. Use another model.")
    sample = graph.values[torch.randperm(len(graph.values))[:SCALER_SAMPLE]].cpu()
    categorical = [place for place, column in enumerate(graph.needs.columns) if column.kind == "category"]
    counts = not categorical and bool((sample >= 0).all() and (sample > 0).float().mean() < SPARSE)
    architecture = Architecture(
        classes=graph.classes,
        scaling=config.scaling or ("shares" if counts else "log"),
        order=config.order,
        classifier=config.classifier,
        layers=config.layers,
        width=config.width,
        dropout=config.dropout,
        batch_norm=config.batch_norm,
    )
    return GrandNetwork(architecture, Scaler.fit(architecture.scaling, sample, categorical))
