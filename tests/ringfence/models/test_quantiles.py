import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.models.quantiles import ranks


@settings(max_examples=30, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), columns=st.integers(1, 40), landmarks=st.sampled_from([1, 7, 128]))
def test_ranks_are_those_of_searchsorted_through_ties_infinities_and_missing_values(seed, columns, landmarks):
    generator = torch.Generator().manual_seed(seed)
    edges = torch.randn(columns, landmarks, generator=generator).round(decimals=1).sort().values
    values = torch.randn(columns, 20, generator=generator).round(decimals=1).T
    values[:3] = torch.tensor([[torch.nan], [torch.inf], [-torch.inf]])
    expected = values.where(values.isnan(), torch.searchsorted(edges, values.T.contiguous()).T)
    torch.testing.assert_close(ranks(edges, values), expected, rtol=0, atol=0, equal_nan=True)
