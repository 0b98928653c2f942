"""Subgraphs from a graph folder, on the CPU or a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from ringfence.errors import MismatchError
from ringfence.graph import windows
from ringfence.graph.accounts import account_values
from ringfence.graph.folder import Graph
from ringfence.graph.history import Past, evidence_time, look_back
from ringfence.graph.needs import Selection, Selections
from ringfence.graph.ranks import ALONE, Columns
from ringfence.graph.repeats import merge_repeats
from ringfence.graph.schema import ALWAYS, LATEST, NO_LABEL, WHOLE, Needs
from ringfence.graph.subgraph import Hop, Level, Subgraph
from ringfence.graph.timeline import Timeline, latest, pick
from ringfence.graph.whole import require_untimed, whole_neighbourhoods
from ringfence.graph.windows import Array, Lists, as_array, as_tensor

Rows = NDArray[np.int64]

CPU = torch.device("cpu")
SPARSE = 32  # With this many nodes to each slot of a random sample, few are drawn twice.
GPU_SHARE = 0.8  # Of a GPU's free memory, the most that a graph may take.


class FolderSource:
    """A `Source` whose nodes are the folder's rows, and whose subgraphs are on `device`.

    `visible` masks the labels that may be seen; by default all may. With `as_labelled`, an account whose
    label has a time is seen as it was then, and so are its neighbours.
    """

    ranks = ALONE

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
        """With a generator, for training, untimed lists are read from a random offset and not the start.

        The offset depends on the generator's state, the hop and the list, and not on the rest of the batch.
        """
        sample = self.sample(nodes, needs, generator)
        if needs.snapshot:
            return replace(
                sample, snapshot=torch.from_numpy(needs.snapshot.look_up(self.graph, nodes.numpy()))
            )
        return sample if self.home == self.device else sample.map(lambda tensor: tensor.to(self.device))

    def sample(self, nodes: Tensor, needs: Needs, generator: Generator | None = None) -> Subgraph:
        """The subgraph, left at `home`."""
        selection, nodes = self._selections[needs], nodes.to(self.home, torch.int64)
        if WHOLE in needs.fanouts:
            require_untimed(self.schema, "A fan-out of all")
            if self.ranks.count > 1:
                raise MismatchError("A fan-out of all needs the whole graph on one rank. Leave out --ranks.")
            return whole_neighbourhoods([*map(as_tensor, self._lists)], nodes, len(needs.fanouts), selection)
        if self.schema.kind == "transactions":
            return self._transactions(nodes.numpy(), needs, selection)
        if self._as_labelled:
            return self._accounts_as_labelled(nodes.numpy(), needs, selection)
        return self._whole_lists(nodes, needs, selection, generator)

    def as_neighbours(self, rows: Rows, needs: Needs) -> Level:
        """The rows as any level but the first would hold them."""
        if self.schema.kind == "transactions":
            return self._linked(rows, self._selections[needs])[0]
        return self.sample(torch.from_numpy(rows), replace(needs, fanouts=())).levels[0]

    @cached_property
    def home(self) -> torch.device:
        """Where sampling runs: on the GPU if the graph fits there and no timeline has to be searched."""
        if self.device.type != "cuda" or self.schema.kind == "transactions" or self._as_labelled:
            return CPU
        size = sum(array.nbytes for array in (self.graph.values, self.graph.offsets, self.graph.members))
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return self.device if size < GPU_SHARE * (torch.cuda.mem_get_info(self.device)[0] + cached) else CPU

    def share(self, rows: Tensor) -> Tensor:
        """The places of those `rows` that this rank works on."""
        return torch.arange(len(rows))

    def shared(self, compute: Callable[[Rows], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
        """`compute(rows)`, an array with one entry for each row, with the work split among the ranks."""
        return compute(rows)

    # Nodes and accounts as they are now: fixed shapes and no searches, so this runs on a GPU too.

    @cached_property
    def _lists(self) -> Lists:
        graph = self.graph
        members = graph.members if len(graph.members) else np.zeros(1, np.int32)
        held = graph.values, graph.offsets, members, self._held_labels().astype(np.int16, copy=False)
        return Lists(*(as_array(torch.from_numpy(array).to(self.home)) for array in held))

    def _held_labels(self) -> NDArray[np.int16]:
        """One for each row of `graph.values`."""
        return self._labels

    def _whole_lists(
        self, nodes: Tensor, needs: Needs, selection: Selection, generator: Generator | None
    ) -> Subgraph:
        levels: list[Level] = []
        hops = []
        order = windows.FROM_END if self.schema.kind == "transfers" else windows.FROM_START
        order = order if generator is None or self.schema.timed else windows.FROM_ANYWHERE
        for k in (*needs.fanouts, 0):
            rows = keys = as_array(nodes)
            if k and order == windows.FROM_ANYWHERE:
                salt = torch.randint(2**62, (1,), generator=generator, device=self.home)
                keys = rows * len(self.schema.relations) + as_array(salt)
            answer = _selected(selection, *self._read_lists(k, order, rows, keys))
            values, labels, degrees, *window = map(as_tensor, answer)
            levels.append(Level(nodes=nodes, values=values, degrees=degrees, labels=labels))
            if k:
                neighbours, mask = window
                last = len(levels) == len(needs.fanouts)  # Repeats in another would count twice in a norm.
                rare = last and generator is not None and SPARSE * mask.numel() < len(self.graph)
                nodes, index = merge_repeats(neighbours, mask, nodes, rare)
                hops.append(Hop(index, mask))
        context = levels[0].values.new_empty(len(levels[0].nodes), 0)
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=context)

    def _read_lists(self, k: int, order: int, rows: Array, keys: Array) -> tuple[Array, ...]:
        return windows.read(self._lists, k, order, rows, keys)

    # Views of the past: searches in the timelines, on the CPU.

    def _transactions(self, rows: Rows, needs: Needs, selection: Selection) -> Subgraph:
        levels: list[Level] = []
        hops = []
        for k in (*needs.fanouts, 0):
            level, question = self._linked(rows, selection)
            if k or not levels:
                past = self._look_back(k, *question)
            if not levels:
                context = torch.from_numpy(past.context[:, selection.context])
                level = replace(level, degrees=torch.from_numpy(past.degrees[:, selection.relations]))
            levels.append(level)
            if k:
                mask = torch.from_numpy(past.mask[:, selection.relations])
                neighbours = torch.from_numpy(past.neighbours[:, selection.relations])
                merged, index = merge_repeats(neighbours, mask, level.nodes)
                hops.append(Hop(index, mask))
                rows = merged.numpy()
        matures = self.schema.legitimate_after
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=context, legitimate_after=matures)

    def _linked(self, rows: Rows, selection: Selection) -> tuple[Level, Columns]:
        """Transactions with no degrees, and the links, times and values from which to look back."""
        times, (values, links) = self.graph.array("times")[rows], self._read_transactions(rows)
        known = evidence_time(self.schema, times, self.graph.label_known[rows])
        degrees = np.zeros(links.shape, np.float32)
        return self._level(rows, values, degrees, times, known, selection), (links, times, values)

    def _read_transactions(self, rows: Rows) -> Columns:
        return self.graph.values[rows], self.graph.array("links")[rows]

    def _look_back(
        self, k: int, links: NDArray[Any], times: NDArray[np.int64], values: NDArray[np.float32]
    ) -> Past:
        return look_back(self.schema, self, links, times, values, k)

    def transactions(
        self, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        return self.graph.timeline, links

    def frauds(self, links: NDArray[Any], probes: NDArray[np.int64]) -> tuple[Timeline, NDArray[np.int64]]:
        return self._frauds, links

    @cached_property
    def _frauds(self) -> Timeline:
        return self.graph.frauds(self._labels)

    def _accounts_as_labelled(self, rows: Rows, needs: Needs, selection: Selection) -> Subgraph:
        known = self.graph.label_known
        times = np.where(known[rows] > ALWAYS, known[rows], LATEST)
        levels, hops = [], []
        for k in (*needs.fanouts, 0):
            values, degrees, neighbours, mask = self._read_accounts(k, rows, times)
            levels.append(self._level(rows, values, degrees, times, known[rows], selection))
            if k:
                # An account is seen at the time of the one that reached it, so only equal pairs are merged.
                moments, which = np.unique(times, return_inverse=True)
                first = which * len(self.graph)
                far, mask = (
                    first[:, None, None] + neighbours[:, selection.relations],
                    mask[:, selection.relations],
                )
                pairs, index = merge_repeats(
                    torch.from_numpy(far), torch.from_numpy(mask), torch.from_numpy(first + rows)
                )
                hops.append(Hop(index, torch.from_numpy(mask)))
                which, rows = np.divmod(pairs.numpy(), len(self.graph))
                times = moments[which]
        return Subgraph(levels=tuple(levels), hops=tuple(hops), context=torch.empty(len(levels[0].nodes), 0))

    def _read_accounts(self, k: int, rows: Rows, times: NDArray[np.int64]) -> Columns:
        """Values, degrees, the latest k counterparties and their mask, all as they were at `times`."""
        graph, timeline, contacts = self.graph, self.graph.timeline, self.graph.array("counterparties")
        lists = 2 * rows[:, None] + np.arange(2)
        start, end = timeline.offsets[lists], timeline.cut(lists, times[:, None] + 1)
        derived = account_values(self.schema, timeline, start, end, contacts[end] - contacts[start])
        values = np.hstack([graph.values[rows, : len(self.schema.columns)], derived])
        places, mask = latest(start, end, k)
        return values, (end - start).astype(np.float32), pick(timeline.members, places), mask

    def _level(
        self,
        rows: Rows,
        values: NDArray[np.float32],
        degrees: NDArray[np.float32],
        times: NDArray[np.int64],
        known: NDArray[np.int64],
        selection: Selection,
    ) -> Level:
        return Level(
            nodes=torch.from_numpy(rows),
            values=torch.from_numpy(values[:, selection.columns]),
            degrees=torch.from_numpy(degrees[:, selection.relations]),
            labels=torch.from_numpy(self._labels[rows]).long(),
            times=torch.from_numpy(times),
            known=torch.from_numpy(known),
        )


def _selected(selection: Selection, values: Array, labels: Array, *by_relation: Array) -> list[Array]:
    return [values[:, selection.columns], labels, *[each[:, selection.relations] for each in by_relation]]
