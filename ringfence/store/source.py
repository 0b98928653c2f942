"""Subgraphs from a store. Round trips depend on the hops, and not on how many ids are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.history import evidence_time, look_back
from ringfence.graph.keys import node_keys
from ringfence.graph.repeats import merge_arrays
from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Array, Hop, Level, Subgraph
from ringfence.graph.timeline import Timeline
from ringfence.store import layout, precomputed
from ringfence.store.cache import RecordCache
from ringfence.store.pages import KNOWN_FRAUDS, ListFormat, history_format
from ringfence.store.records import Rows, id_of, id_suffix, rows_of
from ringfence.store.timelines import Query, read_timeline
from ringfence.store.unpacking import Unpacked, unpack
from ringfence.store.views import View, present, read_records


class StoreSource:
    """A `Source` for one call of `Store.read`. Its nodes are their 64-bit keys."""

    def __init__(self, view: View, cache: RecordCache | None = None) -> None:
        self.generation = view.generation
        self.schema = view.generation.schema
        self.view, self._cache = view, cache
        self._located: dict[int, bytes] = {}

    def locate(self, ids: Sequence[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        nodes = node_keys(ids).view(np.int64)
        records = [
            record if record.endswith(id_suffix(node_id)) else b""
            for node_id, record in zip(ids, read_records(self.view, nodes), strict=True)
        ]
        found = np.fromiter(map(bool, records), np.bool_, len(records))
        if self.generation.retain is not None:
            form = self.generation.records
            times = form.fixed_parts(rows_of(list(filter(None, records)), form.width(0)))["time"]
            found[found.copy()] = times >= self.generation.since
        self._located.update(zip(nodes.tolist(), records, strict=True))
        return torch.from_numpy(nodes[found]), found

    def ids(self, nodes: Tensor) -> list[str]:
        return list(map(id_of, present(read_records(self.view, nodes.numpy()))))

    def subgraph(self, nodes: Tensor, needs: Needs) -> Subgraph:
        return self.arrays(nodes.numpy(), needs).tensors(len(needs.fanouts))

    def arrays(self, nodes: NDArray[np.int64], needs: Needs) -> Subgraph[Array]:
        """`subgraph` without torch, which spares a single request a tenth of its time."""
        selection, form = self.generation.select(needs), self.generation.records
        context = np.empty((len(nodes), 0), np.float32)
        levels: list[Level[Array]] = []
        hops = []
        for k in (*needs.fanouts, 0):
            rows = (self._neighbours if levels else self._batch)(nodes, form.width(k))
            if self.schema.kind == "transactions":
                read, timing, history = self._look_back(form.fixed_parts(rows), k, scored=not levels)
                context = context if levels else history[:, selection.context]
            else:
                read, timing = unpack(form, rows, k), {}
            labels, values, degrees, neighbours, mask = read.select(selection)
            levels.append(Level(nodes=nodes, values=values, degrees=degrees, labels=labels, **timing))
            if k:
                nodes, index = merge_arrays(neighbours, mask, nodes)
                hops.append(Hop(index, mask))
        return Subgraph(
            levels=tuple(levels),
            hops=tuple(hops),
            context=context,
            legitimate_after=self.schema.legitimate_after,
            snapshot=precomputed.read(self.view, needs.snapshot, levels[0].nodes) if needs.snapshot else None,
        )

    def snapshot_age(self, needs: Needs) -> float | None:
        """Seconds since the graph that a snapshot model's scores come from was imported or exported."""
        return precomputed.age(self.view, needs.snapshot) if needs.snapshot else None

    def transactions(
        self, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        return self._timeline(history_format(self.schema), layout.LINKED, links, probes, k)

    def frauds(self, links: NDArray[Any], probes: NDArray[np.int64]) -> tuple[Timeline, NDArray[np.int64]]:
        return self._timeline(KNOWN_FRAUDS, layout.FRAUDS, links, probes, 1)

    def _look_back(
        self, fields: NDArray[np.void], k: int, *, scored: bool
    ) -> tuple[Unpacked, dict[str, Array], NDArray[np.float32]]:
        """Transactions with their neighbours, their level's times and, if `scored`, their context."""
        times, labels, links = fields["time"].copy(), fields["label"].astype(np.int64), fields["links"]
        known = evidence_time(self.schema, times, fields["first_known"][np.arange(len(fields)), labels])
        degrees, context = np.zeros(links.shape, np.float32), np.empty((len(fields), 0), np.float32)
        neighbours, mask = np.empty((*links.shape, 0), np.int64), np.empty((*links.shape, 0), np.bool_)
        if k or scored:
            past = look_back(self.schema, self, links, times, fields["values"], k)
            neighbours, mask = past.neighbours, past.mask
        if scored:
            degrees, context = past.degrees, past.context
        timing = {"times": times, "known": known}
        return Unpacked(labels, fields["values"].copy(), degrees, neighbours, mask), timing, context

    def _timeline(
        self, form: ListFormat, kind: bytes, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        owners, lists = np.unique(links, return_inverse=True)
        queries = [Query([], []) for _ in owners]
        for number, times in zip(
            lists.ravel().tolist(), probes.reshape(lists.size, -1).tolist(), strict=True
        ):
            queries[number].probes += times
            queries[number].anchors.append(times[0])
        keys = self.generation.keys(kind, owners)
        return read_timeline(self.view, form, keys, queries, k), lists.reshape(links.shape)

    def _batch(self, nodes: NDArray[np.int64], width: int) -> Rows:
        """Never from the cache: this read is what tells it of the latest writes."""
        records = [self._located.get(node, b"") for node in nodes.tolist()]
        return rows_of(records if all(records) else present(read_records(self.view, nodes)), width)

    def _neighbours(self, nodes: NDArray[np.int64], width: int) -> Rows:
        if self._cache and self._cache.suits(self.generation):
            return self._cache.rows(self.view, nodes, width)
        return rows_of(present(read_records(self.view, nodes)), width)
