"""The procedure of ConsisGAD's Table 8, from Maurya et al. (2022): every training node in every step."""

import torch
from torch import Tensor

from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from training.batches import Rows
from training.consisgad import ConsisGADConfig, Run
from training.replay import Replayed
from training.stopping import Best


def fit_full_batch(source: FolderSource, train: Rows, val: Rows, config: ConsisGADConfig) -> Best:
    """Validates after each step, and stops after `config.patience` of them with no gain in accuracy."""
    labels = source.graph.labels
    run = Run(source, train, labels[train], config)
    model: ConsisGAD = run.trainer.average
    taught, held = (source.subgraph(torch.tensor(rows), run.needs) for rows in (train, val))
    targets, answers = (torch.tensor(labels[rows], device=source.device).long() for rows in (train, val))

    def step_and_validate() -> Tensor:
        run.trainer.step(taught, targets)
        return (model.predict(held).argmax(1) == answers).float().mean()

    epoch, best, last_gain = Replayed(step_and_validate, source.device), Best(model), 0
    for step in range(1, run.steps + 1):
        accuracy = epoch().item()
        if accuracy > best.merit:
            last_gain = step
        best.offer(model, accuracy, step)
        if step - last_gain >= config.patience:
            break
    return best
