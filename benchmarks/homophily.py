"""The ConsisGAD paper's pictures of homophily: its Figures 1b, 3 and 15."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from sklearn.manifold import TSNE

from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.published import PublishedLayer

KINDS = ("normal to normal", "normal to fraud", "fraud to normal", "fraud to fraud")
NODES_A_CLASS, EDGES_A_KIND = 300, 150


def labelled_edges(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Each edge between two labelled nodes, in both directions."""
    near = np.arange(len(graph.offsets) - 1).repeat(np.diff(graph.offsets)) // len(graph.schema.relations)
    known = (graph.labels[near] >= 0) & (graph.labels[graph.members] >= 0)
    return near[known], graph.members[known]


def draw_ratios(axes: Axes, graph: Graph, title: str) -> None:
    """For each class, how much of a node's neighbourhood shares its label."""
    near, far = labelled_edges(graph)
    nodes, places, degrees = np.unique(near, return_inverse=True, return_counts=True)
    ratios = np.bincount(places, graph.labels[near] == graph.labels[far]) / degrees
    groups = [ratios[graph.labels[nodes] == label] for label in (0, 1)]
    shares = [np.full(len(group), 1 / len(group)) for group in groups]
    axes.hist(groups, np.linspace(0, 1, 11), weights=shares, label=["normal", "fraud"])
    axes.set(title=title, xlabel="neighbours of the same class", ylabel="share of the class")


def draw_neighbour_labels(axes: Axes, graph: Graph, title: str) -> None:
    near, far = labelled_edges(graph)
    counts = np.zeros((len(graph.schema.classes),) * 2)
    np.add.at(counts, (graph.labels[near], graph.labels[far]), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.0%}", ha="center", va="center", color="w" if share > 0.6 else "k")
    axes.set(title=title, xlabel="neighbour's class", ylabel="node's class")


@torch.inference_mode()
def edge_map(model: ConsisGAD, source: FolderSource, rows: np.ndarray) -> list[list[float]]:
    """(x, y, kind) for a sample of the first relation's edges: t-SNE of δ(h_v, h_u) in the first layer."""
    labels, rng = source.graph.labels, np.random.default_rng(0)
    nodes = np.concatenate([rng.permutation(rows[labels[rows] == label])[:NODES_A_CLASS] for label in (0, 1)])
    subgraph = source.subgraph(torch.tensor(nodes), source.graph.needs((4,)))
    hop, layer = subgraph.hops[0], model.layers[0]
    near, far = (model.encode(level) for level in subgraph.levels)
    pairs = layer.target(near)[:, None] + layer.neighbour(far)[hop.index[:, 0]]
    pairs = pairs.flatten(0, 1).chunk(len(source.graph.schema.relations), 1)[0]
    edges = layer.messages[0](pairs) if isinstance(layer, PublishedLayer) else pairs.relu()
    others = labels[subgraph.levels[1].nodes[hop.index[:, 0]].cpu()]
    kinds = np.where(hop.mask[:, 0].cpu() & (others >= 0), 2 * labels[nodes, None] + others, -1).ravel()
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(kinds == kind))[:EDGES_A_KIND] for kind in range(4)]
    )
    points = TSNE(random_state=0).fit_transform(edges.cpu().numpy()[chosen])
    return np.column_stack([points, kinds[chosen]]).round(2).tolist()


def draw_edges(axes: Axes, points: Any) -> None:
    x, y, kinds = np.transpose(points)
    for kind, name in enumerate(KINDS):
        axes.scatter(x[kinds == kind], y[kinds == kind], s=6, label=name)
    axes.set(xticks=[], yticks=[])
