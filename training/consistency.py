"""One step of ConsisGAD's training: Algorithm 1 of the paper."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ringfence.graph.shares import share_of
from ringfence.graph.subgraph import Subgraph
from ringfence.models.augmenter import MaskAugmenter
from ringfence.models.consisgad import ConsisGAD
from training.consisgad_config import ConsisGADConfig, Distance
from training.replicas import Replicas

DISTANCES: dict[Distance, Callable[[Tensor, Tensor], Tensor]] = {
    "euclidean": torch.pairwise_distance,
    "cosine": lambda first, second: 1 - torch.cosine_similarity(first, second),
}


class PseudoLabelled(NamedTuple):
    """The unlabelled batch as the averaged detector sees it."""

    embeddings: Tensor  # [n, d]
    labels: Tensor  # [n]
    confident: Tensor  # [n] bool. V_hq as a mask, so that no shape depends on the data.

    def mean(self, losses: Tensor) -> Tensor:
        return (losses * self.confident).mean()

    def corrected(self, nodes: Tensor, rows: Tensor, labels: Tensor) -> "PseudoLabelled":
        """Appendix E.9: those of the `nodes` that are among the training `rows` get their true `labels`."""
        known, places = (nodes[:, None] == rows).max(1)
        return PseudoLabelled(
            self.embeddings, labels[places].where(known, self.labels), self.confident | known
        )


class Losses(NamedTuple):
    """Scalars that stay on the device."""

    supervised_loss: Tensor  # Equation 2
    consistency_loss: Tensor  # Equation 3
    augmenter_loss: Tensor  # Equation 9
    confident_share: Tensor


class Trainer:
    """Trains a detector and its augmenter in turns.

    `average` follows the detector's weights. It gives the pseudo-labels, and is the model that is kept.
    A step has fixed shapes and reads no tensor on the host. On several ranks each embeds its share of the
    batch and is given the rest, so all that follows is what one process does.
    """

    def __init__(
        self,
        detector: ConsisGAD,
        config: ConsisGADConfig,
        sampling_bias: Tensor,
        replicas: Replicas | None = None,
        exact: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """`exact` is the training rows and their labels, for `config.exact_labels`."""
        device = sampling_bias.device
        self.config, self.sampling_bias = config, sampling_bias
        self.exact = [tensor.to(device) for tensor in exact] if exact and config.exact_labels else None
        self.steps = torch.zeros((), device=device)
        self.detector = detector.to(device).train()
        self.average = copy.deepcopy(detector).eval().requires_grad_(False)
        width, spared = detector.embedding_width, 0 if config.mask_own else config.width
        self.augmenter = MaskAugmenter(width, config.drop_ratio, config.temperature, spared).to(device)
        self.embed = replicas.wrap(self.detector) if replicas else self.detector
        self.mask = replicas.wrap(self.augmenter) if replicas else self.augmenter
        gpu = device.type == "cuda"
        self.detector_optimizer = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[config.optimizer](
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
        pseudo = PseudoLabelled(embeddings, labels, confidence >= self.thresholds[labels])
        if not self.exact:
            return pseudo
        return pseudo.corrected(share_of(subgraph).whole(subgraph.levels[0].nodes)[labelled:], *self.exact)

    def update_augmenter(self, pseudo: PseudoLabelled) -> tuple[Tensor, Tensor]:
        """Lines 11 to 15: masks that move an embedding far and keep its label. Gives them and the loss."""
        masks = self.mask(pseudo.embeddings)
        augmented = masks * pseudo.embeddings
        inconsistency = cross_entropy(self.average.classify(augmented), pseudo.labels, reduction="none")
        diversity = self.config.diversity_weight * DISTANCES[self.config.distance](
            augmented, pseudo.embeddings
        )
        loss = pseudo.mean(self.config.label_consistency_weight * inconsistency - diversity)
        descend(self.augmenter_optimizer, loss)
        return masks.detach(), loss.detach()

    def update_detector(
        self, subgraph: Subgraph, labels: Tensor, pseudo: PseudoLabelled, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Lines 16 to 21: fit the labels, and the pseudo-labels from masked embeddings."""
        labelled, unlabelled = self.embed_both(subgraph, len(labels))
        supervised = cross_entropy(self.detector.classify(labelled) + self.sampling_bias, labels)
        augmented = self.detector.classify(masks * unlabelled)
        consistency = pseudo.mean(cross_entropy(augmented, pseudo.labels, reduction="none"))
        descend(self.detector_optimizer, supervised + self.config.consistency_weight * consistency)
        return supervised.detach(), consistency.detach()

    def embed_both(self, subgraph: Subgraph, labelled: int) -> tuple[Tensor, Tensor]:
        """The embeddings of the labelled nodes and of the unlabelled ones, in one pass."""
        embeddings = self.embed(subgraph)
        first, rest = embeddings.split([labelled, len(embeddings) - labelled])
        return first, rest

    def update_average(self) -> None:
        self.steps += 1
        # A plain mean at first, so that the random start leaves no trace.
        weight = self.steps.reciprocal().clamp_(min=1 - self.config.averaging)
        torch._foreach_lerp_(self.averaged, self.current, [weight] * len(self.averaged))


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()


def _learnt(model: ConsisGAD) -> list[Tensor]:
    """Weights and norm statistics, sharing the model's memory. The scalers are fitted once, and left out."""
    statistics = [buffer for name, buffer in model.named_buffers() if ".running_" in name]
    return [*(parameter.detach() for parameter in model.parameters()), *statistics]
