"""Scores nodes as they would be without some of their features, relations or neighbours."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Hop, Level, Subgraph
from ringfence.models.profile import features


@dataclass(frozen=True)
class Removals:
    """m altered copies of nodes in a batch. Set a flag to leave that thing out of that copy."""

    rows: NDArray[np.int64]  # [m]. Which node of the batch each one copies.
    features: NDArray[np.bool_]  # [m, features]. These take their typical values.
    relations: NDArray[np.bool_]  # [m, relations]
    neighbours: NDArray[np.bool_]  # [m, relations, k]

    @classmethod
    def none(cls, subgraph: Subgraph, copies: int) -> Self:
        """Copy c of node i is number `i * copies + c`."""
        rows, batch = np.arange(len(subgraph)).repeat(copies), subgraph.levels[0]
        width, relations = batch.values.shape[1] + subgraph.context.shape[1], batch.degrees.shape[1]
        k = subgraph.hops[0].mask.shape[2] if subgraph.hops else 0
        return cls(
            rows, *(np.zeros((len(rows), *shape), bool) for shape in [[width], [relations], [relations, k]])
        )

    def apply(self, subgraph: Subgraph, needs: Needs, typical: NDArray[np.float32]) -> Subgraph:
        """A batch of the m copies. They share the farther levels, so those are encoded only once."""
        rows, columns = torch.from_numpy(self.rows), len(needs.columns)
        copied = {field.name: getattr(subgraph.levels[0], field.name) for field in fields(Level)}
        batch = Level(**{name: value[rows] for name, value in copied.items() if value is not None})

        reset = self.features.copy()
        for place, relation in enumerate(needs.relations):
            # What a transaction derives from a link goes with that link.
            derived = np.array([name.startswith(f"{relation}: ") for name in needs.context], bool)
            reset[:, columns:] |= self.relations[:, place, None] & derived
        values = torch.from_numpy(np.where(reset, typical, features(subgraph)[self.rows]))

        hops, degrees = subgraph.hops, batch.degrees
        if hops:
            kept, dropped = torch.from_numpy(~self.relations), torch.from_numpy(self.neighbours)
            mask = hops[0].mask[rows]
            degrees = (degrees - (mask & dropped).sum(2)) * kept
            hops = (Hop(hops[0].index[rows], mask & ~dropped & kept[..., None]), *hops[1:])
        batch = replace(batch, values=values[:, :columns], degrees=degrees)
        return replace(subgraph, levels=(batch, *subgraph.levels[1:]), hops=hops, context=values[:, columns:])
