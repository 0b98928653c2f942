import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.models.augmenter import MaskAugmenter, sharpen


def test_sharpen_gives_the_example_of_the_paper():
    mask = sharpen(torch.tensor([[0.1, 0.4, 0.2, 0.3]]), drop_ratio=0.5, temperature=1e-4)
    assert mask[0].tolist() == pytest.approx([0, 1, 0, 1], abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.permutations(range(12)), st.floats(0, 0.95))
def test_sharpen_drops_the_lowest_share_of_scores(ranks, ratio):
    ranks = torch.tensor([ranks])
    torch.testing.assert_close(sharpen(ranks / 10, ratio, 1e-4), (ranks >= int(ratio * 12)).float())


def test_the_mask_passes_gradients_to_the_attention():
    torch.manual_seed(0)
    augmenter, embeddings = MaskAugmenter(10, 0.2, 0.1), torch.randn(32, 10)
    optimizer = torch.optim.Adam(augmenter.parameters(), 0.05)
    assert augmenter(embeddings)[:, 0].mean() > 0.8
    for _ in range(60):
        optimizer.zero_grad()
        augmenter(embeddings)[:, 0].mean().backward()
        optimizer.step()
    assert augmenter(embeddings)[:, 0].mean() < 0.4
