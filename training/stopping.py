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
    """A fixed sample of validation nodes, with the subgraphs of this rank's share.

    Each class has the same quota, so a rare one is kept whole; weights restore the true shares.
    """

    def __init__(self, source: FolderSource, needs: Needs, rows: Rows, labels: Labels) -> None:
        counts = np.bincount(labels)
        quota = VALIDATION_NODES // np.count_nonzero(counts)
        order = torch.randperm(len(rows)).numpy()
        chosen = np.concatenate([order[labels[order] == label][:quota] for label in range(len(counts))])
        self.labels = labels[chosen]
        self.weights = (counts / quota).clip(min=1)[self.labels]
        self._source, self._rows = source, rows[chosen].astype(np.int64)
        nodes = torch.from_numpy(self._rows)
        self._subgraphs = [
            source.subgraph(chunk, needs) for chunk in torch.split(nodes[source.share(nodes)], CHUNK)
        ]

    def merit(self, model: ConsisGAD) -> float:
        """The mean of AUROC and AUPRC for two classes, and otherwise accuracy."""
        own = torch.cat([model.predict(subgraph) for subgraph in self._subgraphs]).cpu().numpy()
        scores = self._source.shared(lambda _: own, self._rows)
        if scores.shape[1] > 2:
            return float(np.average(scores.argmax(1) == self.labels, weights=self.weights))
        metrics = (roc_auc_score, average_precision_score)
        return float(np.mean([m(self.labels, scores[:, 1], sample_weight=self.weights) for m in metrics]))


class Best:
    """The best network so far. A tie goes to the later one, which has learnt more."""

    def __init__(self, model: ConsisGAD) -> None:
        self.model, self.merit, self.step = copy.deepcopy(model), -math.inf, 0

    def offer(self, model: ConsisGAD, merit: float, step: int) -> None:
        if merit >= self.merit:
            self.model.load_state_dict(model.state_dict())
            self.merit, self.step = merit, step
