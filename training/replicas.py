"""Keeps every rank's copy of a network the same."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ringfence.graph.ranks import ALONE, Ranks

Replicate = Callable[[nn.Module], nn.Module]

TIMEOUT = timedelta(minutes=10)  # For a rank that is silent. One that has died is noticed at once.


def alone(module: nn.Module) -> nn.Module:
    return module


class _WithoutBuffers(nn.Module):
    """DDP would send rank 0's scalers and norm statistics on every step."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.weights, self.forward = nn.ParameterList(module.parameters()), module.__call__


@contextmanager
def replicas(ranks: Ranks, device: torch.device) -> Iterator[Replicate]:
    """Yields a wrapper after which the next backward pass averages the module's gradients over the ranks.

    Gradients get a process group of their own, since the next batch is being fetched in the meantime.
    """
    if ranks is ALONE:
        yield alone
        return
    group = distributed.new_group(backend="nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield lambda module: DistributedDataParallel(_WithoutBuffers(module), process_group=group)
    finally:
        distributed.destroy_process_group(group)


def mean_over(ranks: Ranks, tensor: Tensor) -> Tensor:
    """On the CPU, and the same to the last bit on every rank."""
    return torch.from_numpy(ranks.gather(tensor.cpu().numpy()).mean(axis=0))


def pool_statistics(ranks: Ranks, *modules: nn.Module) -> None:
    """Average the running statistics of batch norms, which each rank took from its own nodes."""
    for module in modules:
        for name, buffer in module.named_buffers():
            if ranks.count > 1 and ".running_" in name:
                buffer.copy_(mean_over(ranks, buffer))
