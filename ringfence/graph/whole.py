"""Subgraphs with every neighbour, as the ConsisGAD paper trains on. A hub costs as much as it has edges."""

import torch
from torch import Tensor

from ringfence.errors import MismatchError
from ringfence.graph.needs import Selection
from ringfence.graph.schema import Schema
from ringfence.graph.subgraph import Hop, Level, Subgraph


def require_untimed(schema: Schema, reader: str) -> None:
    if schema.timed or schema.kind == "transactions":
        raise MismatchError(
            f"{reader} reads every edge, so on a graph with times it would read the future. "
            "Use another model, or import transfers without --time."
        )


def whole_neighbourhoods(resident: list[Tensor], nodes: Tensor, depth: int, selection: Selection) -> Subgraph:
    """`resident` is a folder's values, offsets, members and labels."""
    values, offsets, members, labels = resident
    starts, ends = offsets[:-1].view(len(values), -1), offsets[1:].view(len(values), -1)
    levels: list[Level] = []
    hops: list[Hop] = []
    while True:
        first = starts[nodes][:, selection.relations]
        degrees = ends[nodes][:, selection.relations] - first
        own = values[nodes][:, selection.columns]
        levels.append(Level(nodes=nodes, values=own, degrees=degrees.float(), labels=labels[nodes].long()))
        if len(hops) == depth:
            return Subgraph(levels=tuple(levels), hops=tuple(hops), context=levels[0].values[:, :0])
        lengths = degrees.flatten()
        lists = torch.repeat_interleave(lengths)
        shifts = first.flatten() - (lengths.cumsum(0) - lengths)
        neighbours = members[shifts[lists] + torch.arange(len(lists), device=lists.device)]
        # The level lends the next one a node, so that none is empty.
        nodes, index = torch.unique(torch.cat([nodes[:1], neighbours]), return_inverse=True)
        hops.append(Hop(index[1:], torch.ones_like(lists, dtype=torch.bool), lists))
