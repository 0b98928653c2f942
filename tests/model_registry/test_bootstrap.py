import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from model_registry.bootstrap import AveragePrecision, compare


def two_classes(scores):
    return np.stack([1 - scores, scores], axis=1)


@given(seed=st.integers(0, 10**6), levels=st.sampled_from([1, 3, 1000]))
def test_average_precision_is_scikit_learns_with_ties_and_weights(seed, levels):
    rng = np.random.default_rng(seed)
    scores, weights = rng.integers(levels, size=50) / levels, rng.exponential(size=50)
    positive = np.arange(50) <= rng.integers(20)
    expected = average_precision_score(positive, scores, sample_weight=weights)
    assert AveragePrecision(scores, positive)(weights) == pytest.approx(expected)


def test_pairing_leaves_no_doubt_that_a_model_equals_itself():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 100)
    result = compare(rng.integers(3, size=100), np.ones(100), probabilities, probabilities)
    assert (result.low, result.high, result.candidate) == (0, 0, result.champion)


def test_of_two_equally_good_models_one_is_seldom_surely_worse():
    def surely_worse(seed):
        rng = np.random.default_rng(seed)
        labels = (np.arange(300) < 30).astype(int)
        ours, theirs = (two_classes(1.5 * labels + rng.normal(size=300)) for _ in range(2))
        return compare(labels, np.ones(300), ours, theirs).high < 0

    assert 1 <= sum(map(surely_worse, range(100))) <= 10
