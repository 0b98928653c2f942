"""The peer for GRAND's speed: an epoch as its Algorithm 1 reads, with dense features and `torch.sparse`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from training.grand import Trainer, consistency_loss


def plain_epoch(like: Trainer, layout: torch.layout) -> Callable[[], None]:
    """On the same graph and settings. Its validation pass propagates once, and not in every epoch."""
    config, inputs, entries = like.config, like.inputs, like.adjacency
    matrix = torch.sparse_coo_tensor(
        torch.stack([entries.rows, entries.columns]), entries.weights, check_invariants=True
    )
    matrix = matrix.coalesce().to_sparse(layout=layout)
    norm = nn.BatchNorm1d if config.batch_norm else nn.Identity
    mlp = nn.Sequential(
        *(norm(inputs.shape[1]), nn.Dropout(config.input_dropout), nn.Linear(inputs.shape[1], config.width)),
        *(nn.ReLU(), norm(config.width), nn.Dropout(config.dropout)),
        nn.Linear(config.width, like.network.architecture.classes),
    ).to(inputs.device)
    optimizer = torch.optim.Adam(mlp.parameters(), config.learning_rate, weight_decay=config.weight_decay)

    def propagate(features: Tensor) -> Tensor:
        total = features.clone()
        for _ in range(config.order):
            features = torch.sparse.mm(matrix, features)
            total += features
        return total.div_(config.order + 1)

    validation = propagate(inputs)[like.val_rows]

    def epoch() -> None:
        mlp.train()
        masks = nn.functional.dropout(inputs.new_ones(config.samples, len(inputs), 1), config.drop_rate)
        logits = [mlp(propagate(mask * inputs)) for mask in masks]
        rows = like.train_rows
        loss = sum(nn.functional.cross_entropy(each[rows], like.labels[rows]) for each in logits) / len(
            logits
        )
        spread = consistency_loss(torch.stack(logits, 1).softmax(2), config.temperature)
        optimizer.zero_grad()
        (loss + config.consistency_weight * spread).backward()
        optimizer.step()
        with torch.no_grad():
            nn.functional.cross_entropy(mlp.eval()(validation), like.labels[like.val_rows]).item()

    return epoch
