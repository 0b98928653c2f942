"""Training time against ConsisGAD's published schedule, on the same graph and threads.

The schedule is 100 epochs of 128 steps over whole neighbourhoods, so a few of its steps are timed and
multiplied. Its augmenter and validation are left out, which favours it. Ringfence's side is one step,
sampling included, and the whole `ringfence train --model consisgad` command, start-up and MLflow included.

    python -m benchmarks.training GRAPH [--split NAME] [--device cuda] [--steps-only]
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.plain_model import PlainBackbone
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.schema import NO_LABEL
from ringfence.graph.source import FolderSource
from training.consisgad import ConsisGADConfig, Run
from training.device import choose_device, threads

PUBLISHED_STEPS = 100 * 128
LABELLED, UNLABELLED = 32, 192
COMMAND_TIMEOUT = 3600


class PublishedSchedule:
    """The passes of Algorithm 1 as its authors run them, with every relation taken as one."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.device = device
        self.values = torch.tensor(graph.values, device=device).nan_to_num()
        self.labels = torch.tensor(graph.labels, device=device).long().clamp(0, 1)
        self.offsets = torch.tensor(graph.offsets[:: len(graph.schema.relations)], device=device)
        self.members = torch.tensor(graph.members, device=device).long()
        self.network = PlainBackbone(self.values.shape[1]).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters())

    def logits(self, batch: Tensor) -> Tensor:
        starts = self.offsets[batch]
        degrees = self.offsets[batch + 1] - starts
        owners = torch.repeat_interleave(degrees)
        places = (
            torch.arange(len(owners), device=self.device) + (starts + degrees - degrees.cumsum(0))[owners]
        )
        nodes, rows = torch.cat([batch, self.members[places]]).unique(return_inverse=True)
        targets, neighbours = rows.split([len(batch), len(owners)])
        return self.network.classify(*self.network.embed(self.values[nodes], targets, neighbours, owners))

    def step(self) -> None:
        drawn = torch.randint(len(self.values), (LABELLED + UNLABELLED,), device=self.device)
        labelled, unlabelled = drawn.split([LABELLED, UNLABELLED])
        with torch.no_grad():
            self.network.eval()
            guesses = self.logits(unlabelled).argmax(1)
            self.network.train()
            self.logits(unlabelled)  # The augmenter's turn.
        self.optimizer.zero_grad()
        supervised = cross_entropy(self.logits(labelled), self.labels[labelled])
        (supervised + cross_entropy(self.logits(unlabelled), guesses)).backward()
        self.optimizer.step()


def step_seconds(step: Callable[[], object], count: int, device: torch.device) -> float:
    def finish(steps: int) -> float:
        for _ in range(steps):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return perf_counter()

    start = finish(3)
    return (finish(count) - start) / count


def command_seconds(graph: Graph, model: str, split: str | None, device: torch.device) -> float:
    """With a registry of its own, so the time includes making one."""
    command = [sys.executable, "-m", "ringfence_cli", "train", str(graph.path), "--model", model]
    command += ["--device", device.type, *(["--split", split] if split else [])]
    with TemporaryDirectory() as home:
        environment = os.environ | {"RINGFENCE_HOME": home}
        environment.pop("MLFLOW_TRACKING_URI", None)
        start = perf_counter()
        subprocess.run(
            command, env=environment, check=True, stdout=subprocess.DEVNULL, timeout=COMMAND_TIMEOUT
        )
        return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", type=Path, help="a folder made by `ringfence import --nodes --edges`")
    parser.add_argument("--split", help="by default every label trains")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps-only", action="store_true", help="leave out the command, which needs MLflow")
    arguments = parser.parse_args()
    graph, device = Graph(arguments.graph), choose_device(arguments.device)
    training = graph.labels != NO_LABEL
    if arguments.split:
        training &= graph.splits[arguments.split] == Part.TRAIN
    rows = np.flatnonzero(training)

    torch.manual_seed(0)
    published = step_seconds(PublishedSchedule(graph, device).step, 25, device)
    run = Run(FolderSource(graph, training, device=device), rows, graph.labels[rows], ConsisGADConfig())
    with threads(1):  # As in a real run.
        ours = step_seconds(run.step, 200, device)
    print(f"On {device}, {torch.get_num_threads()} threads: published, Ringfence, ratio")
    print(f"A step:    {published * 1000:8.1f} ms {ours * 1000:6.1f} ms {published / ours:6.0f}x")
    for model in () if arguments.steps_only else ("consisgad", "blend"):
        schedule, whole = published * PUBLISHED_STEPS, command_seconds(graph, model, arguments.split, device)
        print(f"{model + ':':10} {schedule:8.0f} s  {whole:6.1f} s  {schedule / whole:6.0f}x")


if __name__ == "__main__":
    main()
