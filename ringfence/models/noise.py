"""Training noise that follows a row's key, so that it is the same however a batch is divided among ranks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ringfence.graph.shares import share_of
from ringfence.graph.subgraph import Subgraph
from ringfence.graph.windows import scatter

POOL = 1 << 14
_DEPTH = 1 << 40  # More than any node or place.


def row_keys(subgraph: Subgraph) -> list[Tensor]:
    """[n] for each level: a place in the whole batch, so that repeats differ, and past the batch the node."""
    batch, *farther = (level.nodes for level in subgraph.levels)
    return [share_of(subgraph).places(batch), *(nodes + _DEPTH * d for d, nodes in enumerate(farther, 1))]


def keyed(fill: Callable[[Tensor], Tensor], keys: Tensor, width: int) -> Tensor:
    """[n, width] random numbers, of the kind that `fill` puts in an empty tensor.

    Each row is a window of one fresh pool, at a place that its key chooses. So its numbers are independent,
    and what is taken from torch's generator does not depend on the rows.
    """
    pool = fill(torch.empty(POOL + width - 1, device=keys.device, dtype=torch.float32))
    starts = scatter(keys + torch.randint(2**62, (), device=keys.device)) & (POOL - 1)
    return pool.unfold(0, width, 1).index_select(0, starts)


def dropout(values: Tensor, keys: Tensor, rate: float) -> Tensor:
    if not rate:
        return values
    return values * keyed(lambda pool: nn.functional.dropout(pool.fill_(1), rate), keys, values.shape[1])
