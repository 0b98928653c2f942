import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ringfence.graph.keys import category_code
from ringfence.models.encoding import LIMIT, VOCABULARY, Scaler

SCALINGS = ["log", "quantile", "linear"]
any_values = arrays("float32", (6, 3), elements=st.floats(width=32)).map(torch.tensor)


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(SCALINGS), any_values, any_values)
def test_any_values_give_bounded_inputs_whatever_was_fitted(scaling, sample, values):
    assert (Scaler.fit(scaling, sample, [2])(values).abs() <= LIMIT).all()


@pytest.mark.parametrize("scaling", SCALINGS)
def test_order_is_kept(scaling):
    values = column(-500, -2, 0, 0.5, 3, 900)
    assert (Scaler.fit(scaling, values)(values).diff(dim=0) > 0).all()


@pytest.mark.parametrize("scaling", SCALINGS)
def test_dates_a_month_apart_stay_apart(scaling):
    days = column(*range(20_000, 20_031))
    inputs = Scaler.fit(scaling, days)(days)
    assert inputs.max() - inputs.min() > 2


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_missing_value_is_told_from_a_typical_one(scaling):
    scaler = Scaler.fit(scaling, column(1, 2, 3, math.nan))
    missing, typical = scaler(column(math.nan, 2)).tolist()
    assert missing == [0, 1]
    assert typical[1] == 0


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_column_that_never_varied_is_ignored(scaling):
    assert not Scaler.fit(scaling, column(*[0.1] * 50))(column(0.1, 1e6, math.nan)).any()


def test_common_categories_get_an_input_each_and_others_none():
    visa, amex, once, unseen = map(category_code, ["visa", "amex", "once", "unseen"])
    scaler = Scaler.fit("log", column(amex, visa, visa, visa, amex, once), [0])
    assert scaler(column(visa, amex, once, unseen)).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_the_vocabulary_is_bounded():
    assert Scaler.fit("log", column(*range(1000), *range(1000)), [0]).flags == VOCABULARY
