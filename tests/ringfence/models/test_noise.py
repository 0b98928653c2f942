import pytest
import torch

from ringfence.models.noise import dropout, keyed


def noise(keys, seed=0):
    torch.manual_seed(seed)
    return keyed(torch.Tensor.normal_, keys, 8), torch.get_rng_state()


def test_a_rows_noise_and_the_next_draw_do_not_depend_on_the_other_rows():
    (whole, after_whole), (part, after_part) = noise(torch.arange(100)), noise(torch.tensor([70, 3]))
    assert torch.equal(part, whole[[70, 3]])
    assert torch.equal(after_part, after_whole)


def test_noise_is_standard_and_uncorrelated_between_columns_rows_and_steps():
    now, later = (noise(torch.arange(4001), seed)[0] for seed in (0, 1))
    columns = torch.cat([now[:-1], now[1:], later[:-1]], 1)
    torch.testing.assert_close(columns.T.cov(), torch.eye(24), atol=0.1, rtol=0)


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    kept = dropout(torch.ones(2000, 16), torch.arange(2000), 0.3)
    assert (kept == 0).float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert kept.mean().item() == pytest.approx(1, abs=0.03)
