import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.models.trees import Trees


def boosted(inputs, labels, classes=2, extra=False):
    objective = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    small = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "num_leaves": 8, "num_threads": 1, "verbosity": -1}
    return lightgbm.train(objective | small | {"extra_trees": extra}, lightgbm.Dataset(inputs, labels), 5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(2, 80),
    classes=st.integers(2, 4),
    missing=st.sampled_from([0, 0.3, 1]),
    extra=st.booleans(),
)
def test_the_probabilities_are_lightgbms_also_where_training_saw_no_missing_value(
    seed, rows, classes, missing, extra
):
    rng = np.random.default_rng(seed)
    inputs = (rng.normal(size=(rows + 50, 3)).round(1) * [1e-6, 1, 1e29]).astype(np.float32)
    inputs[:rows][rng.random((rows, 3)) < missing] = np.nan
    inputs[rows:][rng.random((50, 3)) < 0.2] = np.nan
    booster = boosted(inputs[:rows], rng.integers(classes, size=rows), classes, extra)
    ours = Trees(booster.model_to_string()).probabilities(inputs)
    assert (ours[:, 1] if classes == 2 else ours) == pytest.approx(booster.predict(inputs), rel=1e-12)
    assert ours.sum(axis=1) == pytest.approx(1)


@pytest.fixture(scope="module")
def text():
    inputs = np.random.default_rng(0).normal(size=(50, 2))
    return boosted(inputs, inputs.prod(axis=1) > 0).model_to_string()


@pytest.mark.parametrize(
    ("field", "first"),
    [("split_feature", 2), ("left_child", 0), ("left_child", 7), ("right_child", -9), ("decision_type", 1)],
)
def test_a_split_that_leads_nowhere_is_refused(text, field, first):
    before, after = text.split(f"\n{field}=", 1)
    with pytest.raises(ValueError, match="cannot be followed"):
        Trees(f"{before}\n{field}={first} {after.split(' ', 1)[1]}")


def test_inputs_of_another_width_are_refused(text):
    with pytest.raises(ValueError, match="read 2 inputs, not 1"):
        Trees(text).probabilities(np.zeros((1, 1), np.float32))
