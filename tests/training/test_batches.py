import numpy as np
import pytest
import torch

from training.batches import LabelledRows


@pytest.mark.parametrize(("balance", "share"), [(0, 0.01), (0.5, 0.091), (1, 0.5)])
def test_a_rare_class_is_drawn_more_often_and_the_bias_says_by_how_much(balance, share):
    torch.manual_seed(0)
    labels = (np.arange(1000) < 10).astype(np.int16)
    labelled = LabelledRows.balanced(np.arange(1000) + 50, labels, 2, balance, torch.device("cpu"))
    rows, drawn = labelled.draw(50_000)
    assert torch.equal(drawn == 1, rows < 60)
    assert drawn.float().mean().item() == pytest.approx(share, rel=0.1)
    true_logits = torch.tensor([0.99, 0.01]).log()
    assert (true_logits + labelled.bias).softmax(0)[1].item() == pytest.approx(share, rel=0.01)
