"""Runs a training step as a CUDA graph, since a small step spends most of its time launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3  # Steps that run eagerly, to create the optimisers' state and the libraries' workspaces.


class Replayed:
    """Each call is one call of `step`, which on a GPU must keep its shapes and never wait for a tensor."""

    def __init__(self, step: Callable[[], Tensor], device: torch.device) -> None:
        self._step, self._calls = step, 0
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self) -> Tensor:
        if self._stream is None:
            return self._step()
        self._calls += 1
        if self._calls <= WARM_UP:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                result = self._step()
            torch.cuda.synchronize()
            return result
        if self._captured is None:
            # Another thread may be pinning the next batch, which the default mode would take for a fault.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._captured = graph, self._step()
        graph, result = self._captured
        graph.replay()
        return result.clone()
