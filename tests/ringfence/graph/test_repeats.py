import torch
from hypothesis import given
from hypothesis import strategies as st

from ringfence.graph.repeats import merge_repeats

# Multiples of a large power of two all fall in one cell of the hash table.
nodes = st.integers(0, 20) | st.integers(-5, 5).map(lambda n: n << 40) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(nodes, st.booleans()), min_size=1, max_size=60), st.booleans())
def test_merging_keeps_every_slots_node(slots, rare):
    neighbours, mask = (torch.tensor(column).view(1, 1, -1) for column in zip(*slots, strict=True))
    level, index = merge_repeats(neighbours, mask, torch.tensor([99]), rare)
    assert torch.equal(level[index][mask], neighbours[mask])
    if mask.any() and not rare:
        assert level.tolist() == list(dict.fromkeys(neighbours[mask].tolist()))
    assert len(level) == max(len(neighbours[mask] if rare else neighbours[mask].unique()), 1)
