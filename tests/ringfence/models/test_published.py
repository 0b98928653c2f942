import pytest
import torch

from ringfence.models.neighbours import AllNeighbours
from ringfence.models.published import PublishedLayer

WIDTH, NEAR, FAR = 4, 5, 7


def some_edges(relations, count):
    lists = torch.randint(NEAR * relations, (count,))
    degrees = torch.zeros(NEAR, relations)
    return AllNeighbours(
        relations, torch.randint(FAR, (count,)), torch.ones(count), None, degrees, None, lists
    )


@pytest.mark.parametrize("relations", [1, 3])
def test_the_layer_sums_each_relations_own_mlp_over_the_pairs(relations):
    torch.manual_seed(0)
    layer, edges = PublishedLayer(WIDTH, relations, 0.5), some_edges(relations, 40)
    near, far = torch.randn(NEAR, WIDTH), torch.randn(FAR, WIDTH)
    layer(near, far, edges)  # Gives the norms statistics of their own.
    layer.eval()

    total = torch.zeros_like(near)
    for place, u in zip(edges.lists.tolist(), edges.index, strict=True):
        v, relation = divmod(place, relations)
        weights = torch.hstack([layer.target.weight, layer.neighbour.weight])
        first = (weights @ torch.cat([near[v], far[u]]) + layer.target.bias).view(relations, 1, -1)
        message = layer.messages[relation](first[relation])
        total[v] += (layer.message_norm(message) if relations == 1 else message)[0]

    torch.testing.assert_close(layer(near, far, edges), torch.selu(layer.norm(layer.output(total) + near)))


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("relations", [1, 3])
def test_a_batch_with_hardly_any_edges_trains(relations, count):
    layer = PublishedLayer(WIDTH, relations, 0.5)
    layer(torch.randn(NEAR, WIDTH), torch.randn(FAR, WIDTH), some_edges(relations, count)).sum().backward()
    learnt = [*layer.buffers(), *(parameter.grad for parameter in layer.parameters())]
    assert all(tensor.isfinite().all() for tensor in learnt)
