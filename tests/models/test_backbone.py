import torch

from ringfence.models.backbone import HomophilyLayer, Neighbours


def test_the_factorised_layer_equals_an_mlp_run_on_every_edge():
    torch.manual_seed(0)
    width, relations, nodes, slots = 6, 2, 5, 4
    layer = HomophilyLayer(width, relations, edge_features=3).eval()
    near, far = torch.randn(nodes, width), torch.randn(9, width)
    shape = (nodes, relations, slots)
    neighbours = Neighbours(torch.randint(9, shape), torch.rand(shape).round(), torch.randn(*shape, 3))

    total = near.clone()
    for v, r, slot in neighbours.weights.nonzero().tolist():
        part = slice(r * width, (r + 1) * width)
        first = torch.hstack([layer.target.weight[part], layer.neighbour.weight[part], layer.edge[r].T])
        pair = torch.cat([near[v], far[neighbours.index[v, r, slot]], neighbours.features[v, r, slot]])
        total[v] += layer.output.weight[:, part] @ (first @ pair + layer.target.bias[part]).relu()

    torch.testing.assert_close(layer(near, far, neighbours), torch.selu(layer.norm(total)))
