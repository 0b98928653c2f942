"""Fit ConsisGAD to a graph: batches in, steps, validation, and the best network out."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch

from ringfence.errors import InputError
from ringfence.graph.schema import NO_LABEL, WHOLE
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from ringfence.progress import progress
from training.batches import Batches, LabelledRows, Labels, Rows, UnlabelledRows
from training.checkpoints import Checkpoint
from training.consisgad_config import ConsisGADConfig
from training.consistency import Losses
from training.device import threads
from training.feeding import feed
from training.replicas import Replicas, replicas_on
from training.stopping import Best, Validation
from training.variants import trainer_for

__all__ = ["ConsisGADConfig", "Fit", "Run", "fit_consisgad"]

SCALER_SAMPLE = 4096
# Unless they are set, the batch and then the steps grow with the labels, within these bounds.
BATCHES, STEPS = (64, 256), (320, 800)
BATCHES_AN_EPOCH, EPOCHS = 16, 16
FEW_LABELS = 256  # Past this many, noise and weight decay ease off.
LABELLED_SHARE = 0.03  # Of the nodes. Below it, too few neighbours have a label to learn from.


@dataclass(frozen=True)
class Fit:
    model: ConsisGAD  # On the CPU, ready to predict.
    curves: dict[str, list[tuple[int, float]]]  # Of (step, value).
    best_step: int


class Run:
    """A trainer and the batches that it is fed. It draws on torch's global random state."""

    def __init__(
        self,
        source: FolderSource,
        train_rows: Rows,
        labels: Labels,
        config: ConsisGADConfig,
        unlabelled_rows: Rows | None = None,
        replicas: Replicas | None = None,
    ) -> None:
        graph, device = source.graph, source.home
        schema, classes = graph.schema, len(graph.schema.classes)
        if len(np.unique(labels)) < 2:
            found = f"only class {schema.classes[labels[0]]!r}" if len(labels) else "no labels"
            raise InputError(f"The training nodes have {found}. Training needs labels of two classes.")
        # Decay is a prior, so it falls as 1/n. Noise is a kernel's width, which falls as the fifth root.
        scarcity = min(FEW_LABELS / len(labels), 1) if config.optimizer == "adamw" else 1
        config = replace(
            config, weight_decay=config.weight_decay * scarcity, noise=config.noise * scarcity**0.2
        )
        self.source, self.config = source, config
        self.batch = config.labelled_batch or int(np.clip(len(labels) // BATCHES_AN_EPOCH, *BATCHES))
        self.steps = config.steps or int(np.clip(EPOCHS * len(labels) // self.batch, *STEPS))
        self.labelled = LabelledRows.balanced(train_rows, labels, classes, config.balance, device)
        if unlabelled_rows is not None and len(unlabelled_rows):
            self.unlabelled = UnlabelledRows(torch.as_tensor(unlabelled_rows, device=device).long(), device)
        else:
            # In a timed graph, any other row may lie in the future.
            everything = unlabelled_rows is None and not schema.timed
            self.unlabelled = UnlabelledRows(range(len(graph)) if everything else self.labelled.rows, device)

        covered = schema.kind != "transactions" and len(labels) >= LABELLED_SHARE * len(graph)
        telling = (covered or schema.label_delay is not None) and WHOLE not in config.hops
        self.needs = graph.needs(config.hops, labels=telling if config.labels is None else config.labels)
        typical = torch.cat([self.labelled.draw(SCALER_SAMPLE // 8)[0], self.unlabelled.draw(SCALER_SAMPLE)])
        sample = source.subgraph(torch.unique(typical), graph.needs((1,)))
        self.trainer = trainer_for(config)(
            ConsisGAD.untrained(self.needs, config.architecture(classes), sample),
            config,
            self.labelled.bias.to(source.device),
            replicas,
            exact=(self.labelled.rows, self.labelled.labels),
        )
        sizes = (self.batch, config.unlabelled_batch)
        self.batches = Batches(source, self.needs, self.labelled, self.unlabelled, sizes, replicas)
        self.feed = feed(self.batches, self.trainer.step)

    def step(self, count: int = 1) -> Losses:
        """Take `count` steps, and give their mean losses. Only the end of this waits for the device."""
        return Losses(*torch.stack(list(self.feed(count))).mean(0).cpu())

    @property
    def state(self) -> dict[str, object]:
        """All that a later step depends on."""
        return vars(self.trainer) | {f"random {n}": each for n, each in enumerate(self.batches.generators)}


def fit_consisgad(
    source: FolderSource,
    train_rows: Rows,
    val_rows: Rows | None,
    config: ConsisGADConfig,
    *,
    seed: int,
    unlabelled_rows: Rows | None = None,
    labels: Labels | None = None,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """Train on the source's device. On the CPU, a seed and a thread count always give the same model.

    Weights are fitted to the labels of `train_rows` alone. `val_rows` choose the step to keep; unless they
    hold two classes, every step is run and the last is kept. Consistency training and the scalers read
    `unlabelled_rows`: by default every node, or in a timed graph the training rows.
    `labels` has a class for every row of the graph, and is by default the graph's own.
    On a partition, every rank makes this call and gets the same model: one process's, but for rounding.
    """
    labels = source.graph.labels if labels is None else labels
    val_rows = np.asarray(() if val_rows is None else val_rows, np.int64)
    train_labels, val_labels = _known(labels[train_rows], "training"), _known(labels[val_rows], "validation")
    gpus = [source.device] if source.device.type == "cuda" else []
    # A sampled step is too small to share, and its threads would stall each other on a busy machine.
    count = torch.get_num_threads() if WHOLE in config.hops else 1
    with threads(count), torch.random.fork_rng(gpus), replicas_on(source.ranks, source.device) as replicas:
        torch.manual_seed(seed)
        run = Run(source, train_rows, train_labels, config, unlabelled_rows, replicas)
        telling = len(np.unique(val_labels)) > 1
        validation = Validation(source, run.needs, val_rows, val_labels) if telling else None
        return _train(run, validation, checkpoint)


def _train(run: Run, validation: Validation | None, checkpoint: Checkpoint | None) -> Fit:
    model, interval = run.trainer.average, max(run.steps // run.config.checks, 1)
    best, step = Best(model), 0
    curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
    state = run.state | {"best": best.model}
    if checkpoint and (saved := checkpoint.restore(state)):
        step, best.step, best.merit = saved["step"], saved["best_step"], saved["best_merit"]
        curves |= {name: [(at, value) for at, value in curve] for name, curve in saved["curves"].items()}
    for start in progress(range(step, run.steps, interval), f"Training ConsisGAD ({run.config.scaling})"):
        if start - best.step >= run.config.patience * interval:
            break
        step = min(start + interval, run.steps)
        figures = {name: loss.item() for name, loss in run.step(step - start)._asdict().items()}
        if not np.isfinite(list(figures.values())).all():
            raise InputError(f"Training diverged by step {step}. Lower learning_rate.")
        if validation:
            figures["val_merit"] = validation.merit(model)
        best.offer(model, figures.get("val_merit", 0), step)
        for name, value in figures.items():
            curves[name].append((step, value))
        if checkpoint:
            checkpoint.save(
                state, {"step": step, "best_step": best.step, "best_merit": best.merit, "curves": curves}
            )
    return Fit(best.model.cpu(), dict(curves), best.step)


def _known(labels: Labels, part: str) -> Labels:
    if missing := np.count_nonzero(labels == NO_LABEL):
        raise InputError(f"{missing} of the {len(labels)} {part} nodes have no label. Leave them out.")
    return labels
