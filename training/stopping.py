"""Early stopping: judge a network on validation nodes, and remember it at its best."""

import copy
import math

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from ringfence.graph.schema import Needs
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from training.batches import Labels, Rows

VALIDATION_NODES = 4096
CHUNK = 1024


class Validation:
    """A fixed sample of validation nodes, with their subgraphs.

    Each class has the same quota, so a rare one is kept whole; weights restore the true shares.
    """

    def __init__(self, source: FolderSource, needs: Needs, rows: Rows, labels: Labels) -> None:
        counts = np.bincount(labels)
        quota = VALIDATION_NODES // np.count_nonzero(counts)
        order = torch.randperm(len(rows)).numpy()
        chosen = np.concatenate([order[labels[order] == label][:quota] for label in range(len(counts))])
        self.labels = labels[chosen]
        self.weights = (counts / quota).clip(min=1)[self.labels]
        nodes = torch.tensor(rows[chosen], dtype=torch.int64, device=source.device)
        self.subgraphs = [source.subgraph(chunk, needs) for chunk in torch.split(nodes, CHUNK)]

    def merit(self, model: ConsisGAD) -> float:
        """The mean of AUROC and AUPRC for two classes, and otherwise accuracy."""
        scores = torch.cat([model.predict(subgraph) for subgraph in self.subgraphs]).cpu().numpy()
        if scores.shape[1] > 2:
            return float(np.average(scores.argmax(1) == self.labels, weights=self.weights))
        metrics = (roc_auc_score, average_precision_score)
        return float(np.mean([m(self.labels, scores[:, 1], sample_weight=self.weights) for m in metrics]))


class Best:
    """The best network so far. A tie goes to the later one, which has learnt more."""

    def __init__(self, model: ConsisGAD) -> None:
        self.model, self.merit, self.step = model, -math.inf, 0

    def offer(self, model: ConsisGAD, merit: float, step: int) -> None:
        if merit >= self.merit:
            self.model, self.merit, self.step = copy.deepcopy(model), merit, step
