"""ConsisGAD with random noise in place of its learned mask (Appendix E.4), and its backbone alone."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from ringfence.graph.subgraph import Subgraph
from ringfence.models.noise import keyed, row_keys
from training.consisgad_config import ConsisGADConfig
from training.consistency import Losses, PseudoLabelled, Trainer, descend


def drop_edges(subgraph: Subgraph, rate: float) -> Subgraph:
    hops = []
    for hop, keys in zip(subgraph.hops, row_keys(subgraph), strict=False):
        if hop.lists is None:
            chances = keyed(Tensor.uniform_, keys, hop.mask[0].numel()).view(hop.mask.shape)
        else:  # Whole neighbourhoods are never divided among ranks.
            chances = torch.rand(hop.mask.shape, device=keys.device)
        hops.append(replace(hop, mask=hop.mask & (chances >= rate)))
    return replace(subgraph, hops=tuple(hops))


def drop_inputs(subgraph: Subgraph, rate: float) -> Subgraph:
    return _without_values(subgraph, rate, max(subgraph.levels[0].values.shape[1], 1))


def drop_nodes(subgraph: Subgraph, rate: float) -> Subgraph:
    return _without_values(subgraph, rate, 1)


NOISES = {"dropedge": drop_edges, "dropinput": drop_inputs, "dropnode": drop_nodes}


class HiddenDropoutTrainer(Trainer):
    """DropHidden: the mask is drawn at random."""

    def update_augmenter(self, pseudo: PseudoLabelled) -> tuple[Tensor, Tensor]:
        masks, spared = torch.ones_like(pseudo.embeddings), self.augmenter.spared
        masks[:, spared:] = dropout(masks[:, spared:], self.config.drop_ratio)
        return masks, masks.new_zeros(())


class NoisyInputTrainer(Trainer):
    """The unlabelled nodes are embedded from a noisy copy of the subgraph, and nothing is masked."""

    def update_augmenter(self, pseudo: PseudoLabelled) -> tuple[Tensor, Tensor]:
        return torch.ones_like(pseudo.embeddings), pseudo.embeddings.new_zeros(())

    def embed_both(self, subgraph: Subgraph, labelled: int) -> tuple[Tensor, Tensor]:
        noisy = NOISES[self.config.augmentation](subgraph, self.config.drop_ratio)
        return self.embed(subgraph)[:labelled], self.embed(noisy)[labelled:]


class SupervisedTrainer(Trainer):
    """The backbone alone: equation 2, with no unlabelled node."""

    def step(self, subgraph: Subgraph, labels: Tensor) -> Losses:
        loss = cross_entropy(self.detector.classify(self.embed(subgraph)) + self.sampling_bias, labels)
        descend(self.detector_optimizer, loss)
        self.update_average()
        return Losses(loss.detach(), *loss.new_zeros(3))


def trainer_for(config: ConsisGADConfig) -> type[Trainer]:
    trainers = {"learned": Trainer, "drophidden": HiddenDropoutTrainer} | dict.fromkeys(
        NOISES, NoisyInputTrainer
    )
    return trainers[config.augmentation] if config.unlabelled_batch else SupervisedTrainer


def _without_values(subgraph: Subgraph, rate: float, draws: int) -> Subgraph:
    """With so many `draws` a node. A dropped value is a missing one, which every scaling turns into zero."""
    levels = (
        replace(level, values=level.values.masked_fill(keyed(Tensor.uniform_, keys, draws) < rate, math.nan))
        for level, keys in zip(subgraph.levels, row_keys(subgraph), strict=True)
    )
    return replace(subgraph, levels=tuple(levels))
