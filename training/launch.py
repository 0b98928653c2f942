"""Runs `fit` on several ranks: those that torchrun started, or ones started here, on this machine."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import gettempdir
from time import monotonic, sleep

import torch
from torch import distributed

from ringfence.errors import InputError, LostRankError
from ringfence.graph.folder import Graph
from ringfence.graph.partition import Partition, count_parts
from ringfence.graph.partitioning import partition
from ringfence.graph.ranks import Ranks
from ringfence.scratch import scratch_in
from training.checkpoints import Checkpoints
from training.config import TrainConfig
from training.device import choose_device, threads
from training.fitting import Fit
from training.job import Job
from training.splits import Split

MAX_LOCAL_RANKS = 64
RENDEZVOUS = "rendezvous"  # A file, since torch's TCP store would listen on every interface.
LAST_WORDS_SECONDS = 5  # A rank that fails leaves the group before it prints why.
_INTERFACES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def open_graph(path: Path, ranks: int = 1) -> Graph:
    """A graph folder or, of a partitioned one, this process's part."""
    if distributed.is_torchelastic_launched():
        return Partition(path, Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])))
    return Graph(path) if count_parts(path) is None else Partition(path, Ranks(0, ranks))


def leads(graph: Graph) -> bool:
    """Whether this process is the one that registers the model."""
    return not isinstance(graph, Partition) or graph.ranks.rank == 0


def device_of(name: str, ranks: int = 1, rank: int = 0) -> torch.device:
    """Of one of this machine's ranks. NCCL needs a GPU for each; with fewer, `auto` is the CPU."""
    if distributed.is_torchelastic_launched():
        ranks, rank = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["LOCAL_RANK"])
    device, gpus = choose_device(name), torch.cuda.device_count()
    if device.type == "cpu" or ranks == 1:
        return device
    if gpus < ranks and name == "cuda":
        raise InputError(f"{ranks} ranks need a GPU each, and this machine has {gpus}.")
    return torch.device("cpu") if gpus < ranks else torch.device("cuda", rank)


def fit_on_ranks(
    graph: Graph,
    config: TrainConfig | None = None,
    *,
    ranks: int = 1,
    split: Split = None,
    device: str = "auto",
    checkpoints: Checkpoints | None = None,
) -> Fit:
    """`fit`, and the model's drift reference, on `ranks` processes, of which this one is rank 0.

    A whole graph is first hashed into parts, in a hidden folder beside it. Under torchrun, every rank calls
    this with what `open_graph` gave it, and `ranks` stays 1.
    """
    job = Job(config or TrainConfig(), split, device, checkpoints)
    if not 1 <= ranks <= MAX_LOCAL_RANKS:
        raise InputError(f"--ranks must be from 1 to {MAX_LOCAL_RANKS}, not {ranks}.")
    chosen = device_of(device, ranks)
    if ranks == 1 and not isinstance(graph, Partition):
        return job.run(graph, chosen)
    if job.config.model == "grand":
        raise InputError("GRAND propagates over the whole graph at once, so it trains on one rank only.")
    if distributed.is_torchelastic_launched() and isinstance(graph, Partition):
        if ranks > 1:
            raise InputError("torchrun starts the ranks itself. Leave out --ranks.")
        return job.join(graph, None, chosen)

    with _scratch(graph) as scratch, _one_machine(ranks):
        parts = (
            graph.path if isinstance(graph, Partition) else partition(graph, ranks, scratch / "parts").path
        )
        own = Partition(parts, Ranks(0, ranks))
        job.save(scratch)
        with _other_ranks(scratch, parts, ranks):
            return job.join(own, scratch / RENDEZVOUS, chosen)


def _scratch(graph: Graph) -> AbstractContextManager[Path]:
    """Parts are as large as their graph, and the system's temporary folder is often small, or in memory."""
    beside = graph.path.resolve().parent
    if isinstance(graph, Partition) or "TMPDIR" in os.environ or not os.access(beside, os.W_OK):
        return scratch_in(Path(gettempdir()))
    return scratch_in(beside)


@contextmanager
def _one_machine(ranks: int) -> Iterator[None]:
    """Ranks talk over loopback alone, and divide the cores. Those started in the meantime inherit this."""
    cores, loopback = max(torch.get_num_threads() // ranks, 1), socket.if_indextoname(1)
    settings = dict.fromkeys(_INTERFACES, loopback) | {"OMP_NUM_THREADS": str(cores)}
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        with threads(cores):
            yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _other_ranks(scratch: Path, parts: Path, ranks: int) -> Iterator[None]:
    """Start ranks 1 and up, wait until each is ready to join, and leave none behind."""
    started: dict[int, subprocess.Popen[bytes]] = {}

    def last_words(rank: int) -> str:
        lines = (scratch / f"{rank}.log").read_text(errors="replace").strip().splitlines()
        return f"Rank {rank} ended with status {started[rank].wait()}" + (f": {lines[-1]}" if lines else ".")

    with ExitStack() as stack:
        for rank in range(1, ranks):
            # With -P, a folder named `training` in the working directory is not taken for this package.
            command = [sys.executable, "-P", "-m", __name__, str(scratch), str(parts), str(rank), str(ranks)]
            log = stack.enter_context((scratch / f"{rank}.log").open("wb"))
            started[rank] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log))
            stack.callback(started[rank].kill)
        for rank, process in started.items():
            if not (process.stdout and process.stdout.readline()):
                raise LostRankError(last_words(rank))
        try:
            yield
        except LostRankError as error:
            deadline = monotonic() + LAST_WORDS_SECONDS
            while any(process.poll() is None for process in started.values()) and monotonic() < deadline:
                sleep(0.05)
            ended = [last_words(rank) for rank, process in started.items() if process.poll()]
            raise LostRankError("\n".join([str(error), *ended])) from error


def _follow(scratch: Path, parts: Path, ranks: Ranks) -> None:
    job, part = Job.load(scratch), Partition(parts, ranks)
    device = device_of(job.device, ranks.count, ranks.rank)
    print("ready", flush=True)
    job.join(part, scratch / RENDEZVOUS, device)


if __name__ == "__main__":
    _follow(Path(sys.argv[1]), Path(sys.argv[2]), Ranks(int(sys.argv[3]), int(sys.argv[4])))
