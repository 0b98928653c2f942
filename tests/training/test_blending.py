import numpy as np
import pytest
from scipy.special import expit

from training.blending import calibrate, choose_weights
from training.evaluation import calibration_error, ranking


@pytest.fixture
def contest():
    """Two that each know half of the truth, a copy of the first, and one that knows nothing."""
    rng = np.random.default_rng(0)
    first, second, noise = rng.normal(size=(3, 4000))
    labels = (rng.random(4000) < expit(2 * (first + second) - 3)).astype(int)
    scores = expit(np.array([first, second, first, noise]))
    return np.stack([1 - scores, scores], axis=2), labels


def test_members_that_add_nothing_get_no_weight(contest):
    weights = choose_weights(*contest, np.full(4, 0.002), most=4)
    assert weights == pytest.approx([0.5, 0.5, 0, 0], abs=0.1)
    assert np.count_nonzero(weights) == 2


def test_a_member_must_earn_its_price_and_fit_the_limit(contest):
    assert choose_weights(*contest, np.array([0, 0.5, 0, 0]), most=4)[1] == 0
    assert np.count_nonzero(choose_weights(*contest, np.zeros(4), most=1)) == 1


def test_calibration_mends_the_rates_on_fresh_labels_and_keeps_the_order(contest):
    votes, labels = contest
    raw, fresh = votes[0, 2000:], labels[2000:]
    mended = calibrate(votes[0, :2000], labels[:2000]).apply(raw)
    assert calibration_error(fresh, mended) < 0.03 < calibration_error(fresh, raw)
    assert ranking(fresh, mended) == pytest.approx(ranking(fresh, raw))
