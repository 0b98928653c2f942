"""Brings batches to a training step in the fastest way that the source and the device allow."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch
from torch import Tensor

from ringfence.graph.ranks import ALONE
from ringfence.graph.schema import WHOLE
from ringfence.graph.subgraph import Level, Subgraph
from training.batches import Batch, Batches
from training.replay import Replayed

Step = Callable[[Batch], Tensor]
Feed = Callable[[int], Iterator[Tensor]]  # Runs so many steps, and yields the losses of each.


def feed(batches: Batches, train: Callable[[Subgraph, Tensor], tuple[Tensor, ...]]) -> Feed:
    source, fanouts = batches.source, batches.needs.fanouts
    replayable = source.ranks is ALONE and WHOLE not in fanouts

    def step(batch: Batch) -> Tensor:
        return torch.stack(train(*batch))

    def draw_and_step() -> Tensor:
        return step(batches.draw())

    def copy_and_step(batch: Batch) -> Tensor:
        return step(batch.map(lambda tensor: tensor.to(source.device, non_blocking=True)))

    if not batches.ahead:
        whole = Replayed(draw_and_step, source.device) if replayable else draw_and_step
        return lambda count: (whole() for _ in range(count))
    if source.device.type == "cpu":
        return lambda count: map(step, _prefetched(batches.draw, count))
    run = _staged(step, source.device) if replayable and len(fanouts) == 1 else copy_and_step
    return lambda count: map(run, _prefetched(lambda: batches.draw().map(_pinned), count))


def _prefetched(draw: Callable[[], Batch], count: int) -> Iterator[Batch]:
    """Each batch is drawn on another thread while the one before is in use. None is drawn in vain."""
    with ThreadPoolExecutor(1, "prefetch") as thread:
        coming = thread.submit(draw)
        for left in reversed(range(count)):
            batch = coming.result()
            if left:
                coming = thread.submit(draw)
            yield batch


def _pinned(tensor: Tensor) -> Tensor:
    return tensor.contiguous().pin_memory()


def _staged(step: Step, device: torch.device) -> Step:
    """Copies one-hop batches into fixed buffers on the GPU, so that the step can be replayed."""
    buffers: list[Batch] = []
    replayed = Replayed(lambda: step(buffers[0]), device)

    def stage_and_step(batch: Batch) -> Tensor:
        if not buffers:
            buffers.append(_largest_like(batch).map(lambda tensor: tensor.to(device)))
        for buffer, tensor in zip(buffers[0].tensors(), batch.tensors(), strict=True):
            buffer[: len(tensor)].copy_(tensor, non_blocking=True)
        return replayed()

    return stage_and_step


def _largest_like(batch: Batch) -> Batch:
    """With room for the most neighbours there can be. No edge will lead to the rows left over."""
    near, far = batch.subgraph.levels
    rows = torch.zeros(batch.subgraph.hops[0].mask.numel() + 1, dtype=torch.int64)
    far = Level(**{name: tensor[rows] for name, tensor in vars(far).items() if tensor is not None})
    return batch._replace(subgraph=replace(batch.subgraph, levels=(near, far)))
