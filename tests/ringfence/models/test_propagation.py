from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ringfence.errors import MismatchError
from ringfence.graph.build import write_graph
from ringfence.models.classifiers import Attention
from ringfence.models.propagation import Adjacency, WholeGraph
from tests.graphs import plain_graph, transactions_graph, transfers_graph

NODES = 7
edge_lists = st.lists(st.tuples(*[st.integers(0, NODES - 1)] * 2), max_size=20)


def adjacency_of(edges):
    return Adjacency.of(*torch.tensor(edges, dtype=torch.int64).reshape(-1, 2).T, NODES)


def dense(adjacency):
    return adjacency @ torch.eye(len(adjacency.starts))


def normalised(linked):
    linked = ((linked + linked.T + torch.eye(len(linked))) > 0).float()
    return linked / linked.sum(0).sqrt() / linked.sum(1, keepdim=True).sqrt()


@given(edge_lists, st.integers(0, 4))
def test_mixed_order_propagation_and_its_gradient_are_the_mean_of_matrix_powers(edges, order):
    linked = torch.zeros(NODES, NODES)
    for edge in edges:
        linked[edge] = 1
    expected = sum(normalised(linked).matrix_power(k) for k in range(order + 1)) / (order + 1)
    values, upstream = torch.randn(2, NODES, 3, generator=torch.Generator().manual_seed(0))
    propagated = adjacency_of(edges).mixed_order(values.requires_grad_(), order)
    torch.testing.assert_close(propagated, expected @ values)
    torch.testing.assert_close(torch.autograd.grad(propagated, values, upstream)[0], expected.T @ upstream)


def test_dropping_edges_leaves_the_normalised_matrix_of_a_smaller_undirected_graph():
    torch.manual_seed(0)
    complete = Adjacency.of(*torch.combinations(torch.arange(40)).T, 40)
    thinned = dense(complete.thinned(0.25))
    torch.testing.assert_close(thinned, normalised(thinned))
    assert (thinned > 0).float().mean() == pytest.approx(0.75, abs=0.05)


@given(edge_lists)
def test_attention_is_a_softmax_over_each_node_and_its_neighbours(edges):
    torch.manual_seed(0)
    adjacency, layer, states = adjacency_of(edges), Attention(4, 1, 0.5).eval(), 50 * torch.randn(NODES, 4)
    scores = torch.nn.functional.leaky_relu(states @ layer.query.T + layer.key @ states.T, 0.2)
    expected = scores.masked_fill(dense(adjacency) == 0, -torch.inf).softmax(1) @ states
    torch.testing.assert_close(layer(states[:, None], adjacency)[:, 0], expected, atol=1e-2, rtol=1e-3)


def test_only_the_relations_that_a_model_knows_are_read(tmp_path):
    contents = plain_graph(30, 80)
    graph, edges = write_graph(contents, tmp_path / "graph"), contents.structure
    linked = torch.zeros(30, 30)
    linked[edges.src[edges.relation == 1], edges.dst[edges.relation == 1]] = 1
    whole = WholeGraph.read(graph, replace(graph.needs(()), relations=("b",)))
    torch.testing.assert_close(dense(whole.adjacency), normalised(linked))


@pytest.mark.parametrize("contents", [transfers_graph, transactions_graph])
def test_a_timed_graph_is_refused(contents, tmp_path):
    graph = write_graph(contents(), tmp_path / "graph")
    with pytest.raises(MismatchError, match="would read the future"):
        WholeGraph.read(graph, graph.needs(()))
