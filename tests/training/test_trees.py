import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from training.trees import rewritten


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(2, 60),
    classes=st.integers(2, 4),
    ensemble=st.sampled_from([ExtraTreesClassifier, RandomForestClassifier]),
    missing=st.sampled_from([0, 0.3]),
)
def test_a_rewritten_forest_gives_scikit_learns_probabilities(seed, rows, classes, ensemble, missing):
    rng = np.random.default_rng(seed)
    inputs = (rng.normal(size=(rows + 50, 3)) * [1e-6, 1, 1e20]).astype(np.float32)
    inputs[:rows][rng.random((rows, 3)) < missing] = np.nan
    inputs[rows:][rng.random((50, 3)) < 0.2] = np.nan
    forest = ensemble(4, random_state=seed).fit(inputs[:rows], rng.integers(classes, size=rows))
    expected = np.zeros((len(inputs), classes))
    expected[:, forest.classes_] = forest.predict_proba(inputs)
    assert rewritten(forest, classes).probabilities(inputs) == pytest.approx(expected)
