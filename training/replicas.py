"""Keeps every rank's copy of a network the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.distributed import GradBucket, ProcessGroup  # type: ignore[attr-defined]
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from ringfence.graph.ranks import ALONE, Ranks

TIMEOUT = timedelta(minutes=10)  # For a rank that is silent. One that has died is noticed at once.


@dataclass(frozen=True)
class Replicas:
    """A step's exchanges get a process group of their own, since the next batch is fetched meanwhile."""

    group: ProcessGroup

    def wrap(self, module: nn.Module) -> nn.Module:
        """After a call of the wrapper, the next backward pass averages the gradients over the ranks."""
        wrapper = DistributedDataParallel(_WithoutBuffers(module), process_group=self.group)
        if distributed.get_backend(self.group) == "gloo":
            wrapper.register_comm_hook(self.group, _mean_in_rank_order)
        return wrapper

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over the ranks."""
        summed: Tensor = _Total.apply(tensor, self.group)  # type: ignore[no-untyped-call]
        return summed


@contextmanager
def replicas_on(ranks: Ranks, device: torch.device) -> Iterator[Replicas | None]:
    if ranks is ALONE:
        yield None
        return
    group = distributed.new_group(backend="nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield Replicas(group)
    finally:
        distributed.destroy_process_group(group)


def _mean_in_rank_order(group: ProcessGroup, bucket: GradBucket) -> Future[Tensor]:
    """So that a resumed job rounds as an unbroken one does.

    The order in which gloo adds depends on a number's place in the bucket, which DDP changes after one step.
    """
    parts = [torch.empty_like(bucket.buffer()) for _ in range(group.size())]
    distributed.all_gather(parts, bucket.buffer(), group)
    mean: Future[Tensor] = Future()
    mean.set_result(sum(parts[1:], parts[0]) / len(parts))
    return mean


class _WithoutBuffers(nn.Module):
    """DDP would send rank 0's scalers and norm statistics on every step."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.weights, self.forward = nn.ParameterList(module.parameters()), module.__call__


class _Total(torch.autograd.Function):
    """Every rank's loss depends on the sum, so its gradient is a sum too."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, group: ProcessGroup) -> Tensor:
        context.group, summed = group, tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(summed, group=group)
        return summed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Total.forward(context, gradient, context.group), None
