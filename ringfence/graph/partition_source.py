"""Subgraphs from a partitioned graph: each read runs on the rank that holds the node or list."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.folder import Graph
from ringfence.graph.history import Past
from ringfence.graph.partition import Partition
from ringfence.graph.ranks import Columns
from ringfence.graph.source import CPU, FolderSource, Rows

_CALENDAR = 2  # A transaction's context starts with its hour and day; the rest is key by key.


def open_source(
    graph: Graph,
    visible: NDArray[np.bool_] | None = None,
    *,
    device: torch.device | str = "cpu",
    as_labelled: bool = False,
) -> FolderSource:
    """The source for a whole graph, or for a rank's part of one."""
    if isinstance(graph, Partition):
        return PartitionSource(graph, visible, device=device, as_labelled=as_labelled)
    return FolderSource(graph, visible, device=device, as_labelled=as_labelled)


class PartitionSource(FolderSource):
    """Gives the very subgraphs that a `FolderSource` on the whole graph would.

    Sampling is collective: every rank must ask at the same point and with the same needs, for any nodes.
    """

    home = CPU

    def __init__(self, graph: Partition, visible: NDArray[np.bool_] | None = None, **options: Any) -> None:
        super().__init__(graph, visible, **options)
        self.ranks = graph.ranks

    def share(self, rows: Tensor) -> Tensor:
        """The same number on every rank, so that they keep in step, and as far as possible its own nodes."""
        return torch.from_numpy(self._shares(rows.numpy())[self.ranks.rank])

    def shared(self, compute: Callable[[Rows], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
        shares = self._shares(rows)
        parts = self.ranks.gather(compute(rows[shares[self.ranks.rank]]))
        whole = np.empty((len(rows), *parts.shape[2:]), parts.dtype)
        whole[shares] = parts
        return whole

    def _shares(self, rows: Rows) -> Rows:
        """[ranks, share] places in `rows`. A few are there twice if they do not divide evenly."""
        by_owner = np.argsort(self.graph.array("owners")[rows], kind="stable")
        return np.resize(by_owner, (self.ranks.count, -(-len(rows) // self.ranks.count)))

    def _ask(self, read: Callable[..., Columns], rows: Rows, *more: NDArray[Any], of: str = "") -> Columns:
        owners, places = self.graph.array(f"{of}owners"), self.graph.array(f"{of}places")
        return self.ranks.ask(owners[rows], read, places[rows].astype(np.int64), *more)

    def _held_labels(self) -> NDArray[np.int16]:
        return self._labels.compress(self.graph.array("owners") == self.ranks.rank)

    def _read_lists(self, k: int, order: int, rows: Rows, keys: NDArray[np.int64]) -> Columns:
        return self._ask(partial(super()._read_lists, k, order), rows, keys)

    def _read_accounts(self, k: int, rows: Rows, times: NDArray[np.int64]) -> Columns:
        return self._ask(partial(super()._read_accounts, k), rows, times)

    def _read_transactions(self, rows: Rows) -> Columns:
        return self._ask(super()._read_transactions, rows)

    def _look_back(
        self, k: int, links: NDArray[Any], times: NDArray[np.int64], values: NDArray[np.float32]
    ) -> Past:
        """A transaction's keys may be on different ranks, so each is asked about apart."""
        local, (count, relations) = partial(super()._look_back, k), links.shape

        def read(lists: Rows, times: NDArray[np.int64], values: NDArray[np.float32]) -> Columns:
            past = local(lists[:, None], times, values)
            return past.context, past.degrees[:, 0], past.neighbours[:, 0], past.mask[:, 0]

        answers = self._ask(
            read, links.ravel(), times.repeat(relations), values.repeat(relations, 0), of="list_"
        )
        contexts, *rest = (each.reshape(count, relations, *each.shape[1:]) for each in answers)
        return Past(
            np.hstack([contexts[:, 0, :_CALENDAR], contexts[..., _CALENDAR:].reshape(count, -1)]), *rest
        )
