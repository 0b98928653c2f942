"""ConsisGAD's training on a GPU, beside the published schedule on the same card.

    python -m benchmarks.gpu GRAPH...

It trains on 1% of the nodes (or on a third of the labels, if that is fewer) and validates on twice as many.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.training import PUBLISHED_STEPS, PublishedSchedule
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from training.consisgad import ConsisGADConfig, Run, fit_consisgad

TIMED_STEPS, REPEATS = 40, 3

eager = partial(patch, "training.feeding.Replayed", lambda step, device: step)
on_host = partial(patch, "ringfence.graph.source.GPU_SHARE", 0)
bfloat16 = partial(torch.autocast, "cuda", torch.bfloat16, cache_enabled=False)

VARIANTS: dict[str, tuple[Callable[[], AbstractContextManager[object]], ...]] = {
    "CUDA graph (the default)": (nullcontext,),
    "CUDA graph, bfloat16": (bfloat16,),
    "eager": (eager,),
    "sampled on the host, CUDA graph": (on_host,),
    "sampled on the host, eager": (on_host, eager),
}


def seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def compare(graph: Graph) -> None:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(graph.labels >= 0))
    count, config = min(len(graph) // 100, len(rows) // 3), ConsisGADConfig()
    train, val = rows[:count], rows[count : 3 * count]

    step = PublishedSchedule(graph, torch.device("cuda")).step
    published = seconds(lambda: [step() for _ in range(TIMED_STEPS)]) / TIMED_STEPS

    def report(name: str, step_time: float, whole: float) -> None:
        ratio = published * PUBLISHED_STEPS / whole
        print(
            f"| {graph.path.name} | {name} | {step_time * 1e3:.2f} | {whole:.2f} | {ratio:,.0f}x |",
            flush=True,
        )

    def measure(name: str, device: str) -> None:
        run = Run(FolderSource(graph, device=device), train, graph.labels[train], config)
        whole = seconds(
            lambda: fit_consisgad(FolderSource(graph, device=device), train, val, config, seed=0), 1
        )
        report(name, seconds(lambda: run.step(TIMED_STEPS)) / TIMED_STEPS, whole)

    report("published schedule", published, published * PUBLISHED_STEPS)
    for name, settings in VARIANTS.items():
        with ExitStack() as stack:
            for setting in settings:
                stack.enter_context(setting())
            measure(name, "cuda:0")
    measure("one CPU thread", "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graphs", nargs="+", type=Path, metavar="GRAPH", help="a folder from `import`")
    graphs = parser.parse_args().graphs
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Graph | Training | Step, ms | Whole run, s | Speed-up |\n| --- | --- | --- | --- | --- |")
    for path in graphs:
        compare(Graph(path))


if __name__ == "__main__":
    main()
