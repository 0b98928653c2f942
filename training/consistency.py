"""One step of ConsisGAD's training: Algorithm 1 of the paper, and its settings."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ringfence.errors import InputError
from ringfence.graph.subgraph import Subgraph
from ringfence.models.augmenter import MaskAugmenter
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.encoding import Scaling

MOST_HOPS, MOST_NEIGHBOURS = 4, 32
RANGES = {
    "width": (2, 1024),
    "dropout": (0, 0.95),
    "noise": (0, 10),
    "steps": (1, 10**7),
    "labelled_batch": (1, 2**16),
    "unlabelled_batch": (1, 2**16),
    "balance": (0, 1),
    "learning_rate": (1e-6, 1),
    "weight_decay": (0, 10),
    "averaging": (0, 0.9999),
    "consistency_weight": (0, 100),
    "normal_threshold": (0, 1),
    "fraud_threshold": (0, 1),
    "drop_ratio": (0, 0.95),
    "temperature": (1e-6, 10),
    "label_consistency_weight": (0, 100),
    "augmenter_learning_rate": (1e-6, 1),
}


@dataclass(frozen=True, kw_only=True)
class ConsisGADConfig:
    """The network and its training. docs/consisgad.md explains each setting."""

    scaling: Scaling = "log"
    fanouts: tuple[int, ...] = (16,)
    labels: bool | None = None
    width: int = 32
    dropout: float = 0.3
    noise: float = 0.3

    steps: int | None = None
    labelled_batch: int | None = None
    unlabelled_batch: int = 128
    balance: float = 0.5
    learning_rate: float = 0.005
    weight_decay: float = 1.0
    averaging: float = 0.95

    consistency_weight: float = 2.0
    normal_threshold: float = 0.9  # τ_n
    fraud_threshold: float = 0.7  # τ_a
    drop_ratio: float = 0.2  # ξ
    temperature: float = 0.1  # t
    label_consistency_weight: float = 1.0  # α
    augmenter_learning_rate: float = 0.005

    def __post_init__(self) -> None:
        if self.scaling not in get_args(Scaling):
            raise InputError(f"consisgad.scaling must be one of {get_args(Scaling)}, not {self.scaling!r}.")
        if not 1 <= len(self.fanouts) <= MOST_HOPS or not all(
            1 <= k <= MOST_NEIGHBOURS for k in self.fanouts
        ):
            raise InputError(
                f"consisgad.fanouts must be 1 to {MOST_HOPS} numbers from 1 to {MOST_NEIGHBOURS}, "
                f"not {list(self.fanouts)}."
            )
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"consisgad.{name} must be from {low} to {high}, not {value}.")
        if self.width * self.drop_ratio < 0.5:
            raise InputError(f"consisgad.drop_ratio {self.drop_ratio} masks nothing at width {self.width}.")


class PseudoLabelled(NamedTuple):
    """The unlabelled batch as the averaged detector sees it."""

    embeddings: Tensor  # [n, d]
    labels: Tensor  # [n]
    confident: Tensor  # [n] bool. V_hq as a mask, so that no shape depends on the data.

    def mean(self, losses: Tensor) -> Tensor:
        return (losses * self.confident).mean()


class Losses(NamedTuple):
    """Scalars that stay on the device."""

    supervised_loss: Tensor  # Equation 2
    consistency_loss: Tensor  # Equation 3
    augmenter_loss: Tensor  # Equation 9
    confident_share: Tensor


class Trainer:
    """Trains a detector and its augmenter in turns.

    `average` follows the detector's weights. It gives the pseudo-labels, and is the model that is kept.
    A step has fixed shapes and reads no tensor on the host.
    """

    def __init__(
        self,
        detector: ConsisGAD,
        config: ConsisGADConfig,
        sampling_bias: Tensor,
        replicate: Callable[[nn.Module], nn.Module] = lambda module: module,
    ) -> None:
        """`replicate` wraps the two trained modules, as `DistributedDataParallel` does."""
        device = sampling_bias.device
        self.config, self.sampling_bias = config, sampling_bias
        self.steps = torch.zeros((), device=device)
        self.detector = detector.to(device).train()
        self.average = copy.deepcopy(detector).eval().requires_grad_(False)
        width = detector.predictor.in_features
        self.augmenter = MaskAugmenter(width, config.drop_ratio, config.temperature).to(device)
        self.embed, self.mask = replicate(self.detector), replicate(self.augmenter)
        gpu = device.type == "cuda"
        self.detector_optimizer = torch.optim.AdamW(
            detector.parameters(),
            config.learning_rate,
            weight_decay=config.weight_decay,
            fused=True,
            capturable=gpu,
        )
        self.augmenter_optimizer = torch.optim.Adam(
            self.augmenter.parameters(), config.augmenter_learning_rate, fused=True, capturable=gpu
        )
        others = [config.fraud_threshold] * (len(sampling_bias) - 1)
        self.thresholds = torch.tensor([config.normal_threshold, *others], device=device)
        self.averaged, self.current = _learnt(self.average), _learnt(detector)

    def step(self, subgraph: Subgraph, labels: Tensor) -> Losses:
        """One round of Algorithm 1. The batch of `subgraph` is the labelled nodes, then unlabelled ones."""
        pseudo = self.pseudo_label(subgraph, len(labels))
        masks, augmenter_loss = self.update_augmenter(pseudo)
        supervised_loss, consistency_loss = self.update_detector(subgraph, labels, pseudo, masks)
        self.update_average()
        return Losses(supervised_loss, consistency_loss, augmenter_loss, pseudo.confident.float().mean())

    def pseudo_label(self, subgraph: Subgraph, labelled: int) -> PseudoLabelled:
        """Lines 4 to 10."""
        embeddings = self.average(subgraph)[labelled:]
        confidence, labels = self.average.classify(embeddings).softmax(1).max(1)
        return PseudoLabelled(embeddings, labels, confidence >= self.thresholds[labels])

    def update_augmenter(self, pseudo: PseudoLabelled) -> tuple[Tensor, Tensor]:
        """Lines 11 to 15: masks that move an embedding far and keep its label. Gives them and the loss."""
        masks = self.mask(pseudo.embeddings)
        augmented = masks * pseudo.embeddings
        inconsistency = cross_entropy(self.average.classify(augmented), pseudo.labels, reduction="none")
        diversity = torch.pairwise_distance(augmented, pseudo.embeddings)
        loss = pseudo.mean(self.config.label_consistency_weight * inconsistency - diversity)
        _descend(self.augmenter_optimizer, loss)
        return masks.detach(), loss.detach()

    def update_detector(
        self, subgraph: Subgraph, labels: Tensor, pseudo: PseudoLabelled, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Lines 16 to 21: fit the labels, and the pseudo-labels from masked embeddings."""
        labelled, unlabelled = self.embed(subgraph).split([len(labels), len(masks)])
        supervised = cross_entropy(self.detector.classify(labelled) + self.sampling_bias, labels)
        augmented = self.detector.classify(masks * unlabelled)
        consistency = pseudo.mean(cross_entropy(augmented, pseudo.labels, reduction="none"))
        _descend(self.detector_optimizer, supervised + self.config.consistency_weight * consistency)
        return supervised.detach(), consistency.detach()

    def update_average(self) -> None:
        self.steps += 1
        # A plain mean at first, so that the random start leaves no trace.
        weight = self.steps.reciprocal().clamp_(min=1 - self.config.averaging)
        torch._foreach_lerp_(self.averaged, self.current, [weight] * len(self.averaged))


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()


def _learnt(model: ConsisGAD) -> list[Tensor]:
    """Weights and norm statistics, sharing the model's memory. The scalers are fitted once, and left out."""
    statistics = [buffer for name, buffer in model.named_buffers() if ".running_" in name]
    return [*(parameter.detach() for parameter in model.parameters()), *statistics]
