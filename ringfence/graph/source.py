"""Subgraphs from a graph folder, on the CPU or a GPU."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from ringfence.graph.accounts import account_values
from ringfence.graph.folder import Graph
from ringfence.graph.history import evidence_time, look_back
from ringfence.graph.needs import Selection, Selections
from ringfence.graph.schema import ALWAYS, LATEST, NO_LABEL, Needs
from ringfence.graph.subgraph import Hop, Level, Subgraph, merge_repeats
from ringfence.graph.timeline import Timeline, latest, pick


class FolderSource:
    """A `Source` whose nodes are the folder's rows.

    `visible` masks the labels that may be seen; by default all may. With `as_labelled`, an account whose
    label has a time is seen as it was then, and so are its neighbours.
    """

    def __init__(
        self,
        graph: Graph,
        visible: NDArray[np.bool_] | None = None,
        *,
        device: torch.device | str = "cpu",
        as_labelled: bool = False,
    ) -> None:
        self.graph, self.schema, self.device = graph, graph.schema, torch.device(device)
        self._labels = graph.labels if visible is None else np.where(visible, graph.labels, NO_LABEL)
        self._selections = Selections(graph.schema)
        dated = self.schema.kind == "transfers" and self.schema.timed and (graph.label_known > ALWAYS).any()
        self._as_labelled = as_labelled and bool(dated)

    def locate(self, ids: Sequence[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        rows = self.graph.rows(ids)
        return torch.from_numpy(rows[rows >= 0]), rows >= 0

    def ids(self, nodes: Tensor) -> list[str]:
        return list(self.graph.ids.take(nodes.cpu().numpy()).to_pylist())

    def subgraph(self, nodes: Tensor, needs: Needs, generator: Generator | None = None) -> Subgraph:
        """With a generator, for training, untimed lists are read from a random offset and not the start."""
        selection = self._selections[needs]
        if self.schema.kind == "transactions":
            return self._transactions(nodes.cpu().numpy(), needs, selection)
        if self._as_labelled:
            return self._accounts_as_labelled(nodes.cpu().numpy(), needs, selection)
        return self._whole_lists(nodes.to(self.device), needs, selection, generator)

    # Nodes and accounts as they are now: tensor operations alone, so they run on the device.

    @cached_property
    def _resident(self) -> tuple[Tensor, ...]:
        graph = self.graph
        members = graph.members if len(graph.members) else np.zeros(1, np.int32)
        return tuple(map(self._tensor, (graph.values, self._labels, graph.offsets, members)))

    def _whole_lists(
        self, nodes: Tensor, needs: Needs, selection: Selection, generator: Generator | None
    ) -> Subgraph:
        values, labels, offsets, members = self._resident
        starts, ends = offsets[:-1].view(len(values), -1), offsets[1:].view(len(values), -1)
        levels, hops = [], []
        for k in (*needs.fanouts, None):
            start = starts.index_select(0, nodes)[:, selection.relations]
            degrees = ends.index_select(0, nodes)[:, selection.relations] - start
            own = values.index_select(0, nodes)[:, selection.columns]
            levels.append(
                Level(nodes=nodes, values=own, degrees=degrees.float(), labels=labels.take(nodes).long())
            )
            if k is None:
                break
            places, mask = self._window(degrees[..., None], k, generator)
            neighbours = members.take((start[..., None] + places) * mask)
            nodes, index = merge_repeats(neighbours, mask, nodes)
            hops.append(Hop(index, mask))
        context = values.new_empty(len(levels[0].nodes), 0)
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=context)

    def _window(self, degrees: Tensor, k: int, generator: Generator | None) -> tuple[Tensor, Tensor]:
        """Which k places of each list to read, and which of them exist."""
        places = torch.arange(k, device=self.device)
        mask = places < degrees
        if generator is not None and not self.schema.timed:
            draws = torch.rand(degrees.shape, generator=generator, device=generator.device).to(self.device)
            places = places + (draws * degrees).long()
            places = places.where(places < degrees, places - degrees)
        return (degrees - 1 - places if self.schema.kind == "transfers" else places), mask

    # Views of the past: searches in the timelines, on the CPU.

    def _transactions(self, rows: NDArray[np.int64], needs: Needs, selection: Selection) -> Subgraph:
        graph, schema = self.graph, self.schema
        levels: list[Level] = []
        hops, contexts = [], []
        for k in (*needs.fanouts, 0):
            times, values = graph.array("times")[rows], graph.values[rows]
            known = evidence_time(schema, times, graph.label_known[rows])
            degrees = np.zeros((len(rows), len(schema.relations)), np.float32)
            if k or not levels:
                past = look_back(schema, self, graph.array("links")[rows], times, values, k)
                contexts.append(past.context[:, selection.context])
            levels.append(
                self._level(rows, values, degrees if levels else past.degrees, times, known, selection)
            )
            if k:
                mask = torch.from_numpy(past.mask[:, selection.relations])
                neighbours = torch.from_numpy(past.neighbours[:, selection.relations])
                merged, index = merge_repeats(neighbours, mask, torch.from_numpy(rows))
                hops.append(Hop(index.to(self.device), mask.to(self.device)))
                rows = merged.numpy()
        context, matures = self._tensor(contexts[0]), schema.legitimate_after
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=context, legitimate_after=matures)

    def transactions(
        self, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        return self.graph.timeline, links

    def frauds(self, links: NDArray[Any], probes: NDArray[np.int64]) -> tuple[Timeline, NDArray[np.int64]]:
        return self._frauds, links

    @cached_property
    def _frauds(self) -> Timeline:
        return self.graph.frauds(self._labels)

    def _accounts_as_labelled(self, rows: NDArray[np.int64], needs: Needs, selection: Selection) -> Subgraph:
        graph, timeline, contacts = self.graph, self.graph.timeline, self.graph.array("counterparties")
        times = np.where(graph.label_known[rows] > ALWAYS, graph.label_known[rows], LATEST)
        levels, hops = [], []
        for k in (*needs.fanouts, 0):
            lists = 2 * rows[:, None] + np.arange(2)
            start, end = timeline.offsets[lists], timeline.cut(lists, times[:, None] + 1)
            derived = account_values(self.schema, timeline, start, end, contacts[end] - contacts[start])
            values = np.hstack([graph.values[rows, : len(self.schema.columns)], derived])
            degrees = (end - start).astype(np.float32)
            levels.append(self._level(rows, values, degrees, times, graph.label_known[rows], selection))
            if k:
                # Each account is seen at its own time, so no neighbour is shared. Row 0 fills empty slots.
                places, mask = latest(start[:, selection.relations], end[:, selection.relations], k)
                hops.append(Hop(self._tensor(mask.cumsum().reshape(mask.shape) * mask), self._tensor(mask)))
                rows = np.concatenate([rows[:1], pick(timeline.members, places)[mask]])
                times = np.concatenate([times[:1], times[mask.nonzero()[0]]])
        context = torch.empty(len(levels[0].nodes), 0, device=self.device)
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=context)

    def _level(
        self,
        rows: NDArray[np.int64],
        values: NDArray[np.float32],
        degrees: NDArray[np.float32],
        times: NDArray[np.int64],
        known: NDArray[np.int64],
        selection: Selection,
    ) -> Level:
        return Level(
            nodes=self._tensor(rows),
            values=self._tensor(values[:, selection.columns]),
            degrees=self._tensor(degrees[:, selection.relations]),
            labels=self._tensor(self._labels[rows]).long(),
            times=self._tensor(times),
            known=self._tensor(known),
        )

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)
