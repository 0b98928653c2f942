import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from ringfence.errors import InputError
from ringfence.graph.schema import DAY
from training.evaluation import calibration_error, choose_threshold, intervals, precision_at_top, ranking

LABELS, SCORES = np.array([1, 1, 0, 1, 0, 0, 0, 0]), np.array([0.9, 0.8, 0.7, 0.6, 0.4, 0.3, 0.2, 0.1])


def both(scores):
    return np.column_stack([1 - scores, scores])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 12)), max_size=30))
def test_areas_and_the_best_f1_agree_with_scikit_learn_even_with_ties(pairs):
    labels, scores = np.array([(0, 5), (1, 6), *pairs]).T
    scores = scores / 12
    expected = {"auroc": roc_auc_score(labels, scores), "auprc": average_precision_score(labels, scores)}
    assert ranking(labels, both(scores)) == pytest.approx(expected)
    best = max(f1_score(labels, scores >= cut) for cut in np.unique(scores))
    assert f1_score(labels, scores.astype(np.float32) >= choose_threshold(labels, scores)) == pytest.approx(
        best
    )


def test_an_interval_is_as_wide_as_the_spread_between_fresh_samples():
    rng, labels = np.random.default_rng(0), (np.arange(1000) < 100).astype(int)
    samples = [both(rng.normal(labels)) for _ in range(100)]
    for name in ("auroc", "auprc"):
        figures = np.array([ranking(labels, sample)[name] for sample in samples])
        low, high = np.transpose([intervals(labels, sample)[name] for sample in samples])
        assert np.mean((low < figures.mean()) & (figures.mean() < high)) > 0.85
        assert np.mean(high - low) == pytest.approx(3.92 * figures.std(), rel=0.3)


@pytest.mark.parametrize(("aim", "flagged"), [({}, 4), ({"precision": 0.9}, 2), ({"alert_rate": 0.4}, 3)])
def test_the_threshold_keeps_to_what_was_asked(aim, flagged):
    assert np.count_nonzero(np.greater_equal(SCORES, choose_threshold(LABELS, SCORES, **aim))) == flagged


def test_an_aim_out_of_reach_is_refused_with_what_is_possible():
    with pytest.raises(InputError, match=r"precision of 0\.9; the best is 0\.375"):
        choose_threshold(LABELS, 1 - SCORES, precision=0.9)
    with pytest.raises(InputError, match=r"the lowest is 0\.125"):
        choose_threshold(LABELS, SCORES, alert_rate=0.01)


def test_calibration_error_weighs_each_bin_by_its_size():
    scores = np.array([0.25, 0.25, 0.25, 0.25, 1.0])
    assert calibration_error(np.array([1, 0, 0, 0, 0]), both(scores)) == pytest.approx(0.2)


def test_top_precision_is_taken_within_each_day():
    times = np.array([0, 0, 1, 0, 1, 1, 1, 0]) * DAY + 5
    assert precision_at_top(LABELS, SCORES, times, k=2) == pytest.approx((1 + 0) / 2)
