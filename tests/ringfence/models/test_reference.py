import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringfence.graph.schema import Column
from ringfence.models.reference import BINS, Reference, Sample, shift

COLUMNS = [
    Column("amount"),
    Column("flag", "boolean"),
    Column("shop", "category"),
    Column("one"),
    Column("no"),
]
SCORE, AMOUNT, FLAG, SHOP, CONSTANT, MISSING = range(6)


def draw(count, seed=0):
    rng = np.random.default_rng(seed)
    amount = np.where(rng.random(count) < 0.02, np.nan, rng.lognormal(3, size=count))
    columns = [amount, rng.random(count) < 0.95, rng.zipf(1.5, count), np.ones(count), np.full(count, np.nan)]
    return Sample(rng.beta(0.3, 5, count).astype(np.float32), np.array(columns, np.float32).T)


REFERENCE = Reference.of([draw(4000, seed=10**6)] * 2, COLUMNS, threshold=0.5)


def compare(sample, reference=REFERENCE, route=0):
    counts = np.zeros_like(reference.counts)
    counts[route] = reference.count(sample)
    return reference.compare(counts)


def alarms(sample, *where):
    return [signal for signal, moved in enumerate(compare(sample, *where)) if moved and moved.alarm]


@pytest.mark.parametrize(("size", "windows"), [(100, 1000), (1_000_000, 1)])
def test_the_same_distribution_raises_no_alarm_in_small_or_large_windows(size, windows):
    for seed in range(windows):
        shifts = compare(draw(size, seed))[:CONSTANT]
        assert [moved.alarm for moved in shifts] == [False] * 4


def test_an_empty_or_tiny_window_is_not_enough_data():
    assert compare(draw(0)) == compare(draw(99)) == [None] * 6


def test_a_feature_that_was_constant_or_always_missing_is_not_enough_data_whatever_it_does():
    sample = draw(1000)
    assert compare(sample)[CONSTANT:] == [None, None]
    sample.values[:, -2:] = np.arange(1000)[:, None]
    assert compare(sample)[CONSTANT:] == [None, None]


@pytest.mark.parametrize(
    ("signal", "change"),
    [
        (AMOUNT, lambda amount: amount * 3),
        (AMOUNT, lambda amount: amount * np.nan),
        (FLAG, lambda flag: 1 - flag),
        (SHOP, lambda shop: np.where(shop == 1, -1, shop)),
    ],
    ids=["rescaled", "no longer sent", "inverted", "renamed"],
)
def test_a_broken_feature_raises_its_own_alarm_and_no_other(signal, change):
    sample = draw(1000)
    sample.values[:, signal - 1] = change(sample.values[:, signal - 1])
    assert alarms(sample) == [signal]


def test_each_route_is_compared_with_its_own_part_of_the_reference():
    def busy(count, seed):
        return Sample(np.sqrt((sample := draw(count, seed)).scores), sample.values)

    reference = Reference.of([draw(4000, 1), busy(4000, 2)], COLUMNS, threshold=0.5)
    assert [alarms(busy(1000, 3), reference, route) for route in (0, 1)] == [[SCORE], []]
    mixed = np.array([reference.count(draw(3000, 4)), reference.count(busy(1000, 5))])
    assert reference.compare(mixed)[SCORE].psi < 0.02


def test_the_index_is_the_textbook_one():
    moved = shift(np.array([5e5, 5e5]), np.array([800_000, 200_000]))
    assert moved.psi == pytest.approx(0.3 * np.log(1.6) - 0.3 * np.log(0.4), rel=1e-4)


@given(*[st.lists(st.sampled_from([0, 1, 70, 10**9]), min_size=BINS, max_size=BINS)] * 2)
def test_any_two_histograms_give_a_finite_index_or_none(expected, seen):
    moved = shift(np.array(expected, float), np.array(seen))
    assert moved is None or 0 <= moved.psi < np.inf


def test_a_saved_reference_gives_the_same_answers(tmp_path):
    assert Reference.load(tmp_path) is None
    REFERENCE.save(tmp_path)
    assert compare(draw(500), Reference.load(tmp_path)) == compare(draw(500))
