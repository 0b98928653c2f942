"""Subgraphs from a store. Round trips depend on the hops, and not on how many ids are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.history import evidence_time, look_back
from ringfence.graph.keys import node_keys
from ringfence.graph.schema import Needs, SnapshotModel
from ringfence.graph.subgraph import Hop, Level, Subgraph, merge_repeats
from ringfence.graph.timeline import Timeline
from ringfence.store import layout, precomputed
from ringfence.store.pages import KNOWN_FRAUDS, ListFormat, history_format
from ringfence.store.records import PRESENT, id_of, id_suffix
from ringfence.store.timelines import Query, read_timeline
from ringfence.store.views import TornReadError, View


class StoreSource:
    """A `Source` for one call of `Store.read`. Its nodes are their 64-bit keys."""

    def __init__(self, view: View) -> None:
        self.generation = view.generation
        self.schema = view.generation.schema
        self._view = view
        self._located: dict[int, bytes] = {}

    def locate(self, ids: Sequence[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        keys = node_keys(ids)
        stored = self._view.get(self.generation.keys(layout.NODE, keys))
        records = [
            record if record and record[0] == PRESENT and record.endswith(id_suffix(node_id)) else b""
            for node_id, record in zip(ids, stored, strict=True)
        ]
        found = np.fromiter(map(bool, records), np.bool_, len(records))
        if self.generation.retain is not None:
            times = self.generation.records.fixed_parts(records)["time"]
            found[found.copy()] = times >= self.generation.since
        nodes = keys.view(np.int64)
        self._located.update(zip(nodes.tolist(), records, strict=True))
        return torch.from_numpy(nodes[found]), found

    def ids(self, nodes: Tensor) -> list[str]:
        return list(map(id_of, self._fetch(nodes)))

    def subgraph(self, nodes: Tensor, needs: Needs) -> Subgraph:
        selection, form, schema = self.generation.select(needs), self.generation.records, self.schema
        records = [self._located.get(node, b"") for node in nodes.tolist()]
        if not all(records):
            records = self._fetch(nodes)
        context = np.empty((len(records), 0), np.float32)
        levels: list[Level] = []
        hops = []
        for k in (*needs.fanouts, 0):
            fields = form.fixed_parts(records)
            timing = {}
            if schema.kind == "transactions":
                times = fields["time"].copy()
                reported = fields["first_known"][np.arange(len(fields)), fields["label"]]
                timing = {"times": times, "known": evidence_time(schema, times, reported)}
                degrees = np.zeros((len(records), len(schema.relations)), np.float32)
                if k or not levels:
                    past = look_back(schema, self, fields["links"], times, fields["values"], k)
                    neighbours, mask = past.neighbours, past.mask
                if not levels:
                    context, degrees = past.context[:, selection.context], past.degrees
            else:
                degrees = fields["degrees"].astype(np.float32)
                if k:
                    neighbours, mask = form.heads(records, fields["degrees"], k)
            levels.append(
                Level(
                    nodes=nodes,
                    values=torch.from_numpy(fields["values"][:, selection.columns].copy()),
                    degrees=torch.from_numpy(degrees[:, selection.relations]),
                    labels=torch.from_numpy(fields["label"].astype(np.int64)),
                    **{name: torch.from_numpy(array) for name, array in timing.items()},
                )
            )
            if k:
                present = torch.from_numpy(mask[:, selection.relations])
                nodes, index = merge_repeats(
                    torch.from_numpy(neighbours[:, selection.relations]), present, nodes
                )
                hops.append(Hop(index, present))
                records = self._fetch(nodes)
        return Subgraph(
            levels=tuple(levels),
            hops=tuple(hops),
            context=torch.from_numpy(context),
            legitimate_after=schema.legitimate_after,
            snapshot=self._snapshot(levels[0].nodes, needs.snapshot) if needs.snapshot else None,
        )

    def snapshot_age(self, needs: Needs) -> float | None:
        """Seconds since the graph that a snapshot model's scores come from was imported or exported."""
        return precomputed.age(self._view, needs.snapshot) if needs.snapshot else None

    def _snapshot(self, nodes: Tensor, snapshot: SnapshotModel) -> Tensor:
        return torch.from_numpy(precomputed.read(self._view, snapshot, nodes.numpy()))

    def transactions(
        self, links: NDArray[Any], probes: NDArray[np.int64], k: int
    ) -> tuple[Timeline, NDArray[np.int64]]:
        return self._timeline(history_format(self.schema), layout.LINKED, links, probes, k)

    def frauds(self, links: NDArray[Any], probes: NDArray[np.int64]) -> tuple[Timeline, NDArray[np.int64]]:
        return self._timeline(KNOWN_FRAUDS, layout.FRAUDS, links, probes, 1)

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
        return read_timeline(self._view, form, keys, queries, k), lists.reshape(links.shape)

    def _fetch(self, nodes: Tensor) -> list[bytes]:
        stored = self._view.get(self.generation.keys(layout.NODE, nodes.numpy().view(np.uint64)))
        records = [record for record in stored if record and record[0] == PRESENT]
        if len(records) < len(stored):
            raise TornReadError
        return records
