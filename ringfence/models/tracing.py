"""A network as a recorded list of operations, for serving.

On a few nodes, half of an eager forward pass goes to Python and not to arithmetic. A trace runs the
same operations in one call. torch's newer compilers would need a C++ compiler wherever the service runs.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ringfence.graph.subgraph import Subgraph
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.model import Learner, Model

_tracing = threading.Lock()  # The tracer keeps some of its state in a global.


def traced(model: Model) -> Model:
    """The same model and scores, with each network traced when it is first used. It cannot be saved."""
    return replace(model, members=tuple(replace(m, learner=_stand_in(m.learner)) for m in model.members))


def _stand_in(learner: Learner) -> Learner:
    return cast(ConsisGAD, _Traced(learner)) if isinstance(learner, ConsisGAD) else learner


class _Traced:
    def __init__(self, network: ConsisGAD) -> None:
        self.needs, self._network = network.needs, network
        self._traces: dict[tuple[int, int | None], Callable[..., Tensor]] = {}

    def predict(self, subgraph: Subgraph) -> Tensor:
        hops = len(self.needs.fanouts)
        parts = (*subgraph.levels[: hops + 1], *subgraph.hops[:hops])
        tensors = [t for part in parts for t in vars(part).values() if t is not None] + [subgraph.context]
        # Sizes may vary under a trace. Which tensors there are, and whatever is no tensor, may not.
        form = len(tensors), subgraph.legitimate_after
        if form not in self._traces:
            with _tracing, torch.no_grad():
                trace = torch.jit.trace(_Flat(self._network, subgraph).eval(), tensors, check_trace=False)
                self._traces[form] = torch.jit.freeze(trace, optimize_numerics=False).forward
        # Optimising would stall a request whenever the sizes change, and could change the rounding.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return self._traces[form](*tensors)


class _Flat(nn.Module):
    """The network as a function of a subgraph's tensors, in the order in which `Subgraph.map` visits them."""

    def __init__(self, network: ConsisGAD, example: Subgraph) -> None:
        super().__init__()
        self.network, self._example = network, example.narrow(network.needs.fanouts)

    def forward(self, *tensors: Tensor) -> Tensor:
        given = iter(tensors)
        return self.network.predict(self._example.map(lambda _: next(given)))
