"""A transaction's view of the past, against plain loops; and that it never sees the future."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Links
from ringfence.graph.history import context_names
from ringfence.graph.schema import DAY, HOUR
from ringfence.graph.source import FolderSource
from tests.graphs import START, transactions_graph
from tests.subgraphs import assert_same, seen

seeds = st.integers(0, 10**6)


def view(contents, folder, rows, visible=None):
    return seen(FolderSource(write_graph(contents, folder), visible), [f"n{row}" for row in rows])


@settings(max_examples=10)
@given(seed=seeds, scale=st.sampled_from([0.01, 1e3, 1e12]))
def test_the_derived_columns_are_what_their_names_say(tmp_path, seed, scale):
    contents = transactions_graph(seed=seed)
    contents.values[:, 0] = np.abs(contents.values[:, 0]) * scale
    times, cards, amounts = contents.structure.times, contents.structure.keys[:, 0], contents.values[:, 0]
    got = view(contents, tmp_path / "graph", range(40))
    for row in range(40):
        named = dict(zip(context_names(contents.schema), got["context"][row], strict=True))
        age = times[row] - times
        earlier = (cards == cards[row]) & (cards != 0) & (age > 0)
        week = amounts[earlier & (age <= 7 * DAY) & ~np.isnan(amounts)].astype(float)
        matured = earlier & (age > 7 * DAY) & (age <= 37 * DAY)
        frauds = matured & (contents.labels == 1)
        expected = {
            "hour of day": times[row] % DAY / HOUR,
            "day of week": np.datetime64(int(times[row]), "us").item().weekday(),
            "card: transactions in 1d": (earlier & (age <= DAY)).sum(),
            "card: mean amount in 7d": week.mean() if len(week) else np.nan,
            "card: known frauds in 30d": frauds.sum(),
            "card: known fraud rate in 30d": frauds.sum() / matured.sum() if matured.any() else np.nan,
            "card: days since the newest known fraud": age[frauds].min() / DAY - 7
            if frauds.any()
            else np.nan,
            "card: days since the oldest known fraud": age[frauds].max() / DAY - 7
            if frauds.any()
            else np.nan,
        }
        assert {name: named[name] for name in expected} == pytest.approx(expected, 1e-5, 2e-6, nan_ok=True)
        recent = np.sort(age[earlier & (age <= 37 * DAY)])
        assert got["degrees"][row, 0] == len(recent)
        assert got["ages"][row, 0][got["mask 1"][row, 0]].tolist() == recent[:4].tolist()


@settings(max_examples=15)
@given(seed=seeds, day=st.integers(15, 50))
def test_later_transactions_and_labels_inside_the_delay_change_nothing(tmp_path, seed, day):
    contents, other = transactions_graph(seed=seed), transactions_graph(seed=seed + 1)
    times, now = contents.structure.times, START + day * DAY
    later, unripe = times > now, times >= now - 7 * DAY
    changed = replace(
        contents,
        values=np.where(later[:, None], other.values, contents.values),
        labels=np.where(unripe, other.labels, contents.labels),
        structure=Links(
            times + later * HOUR, np.where(later[:, None], other.structure.keys, contents.structure.keys)
        ),
    )
    rows = np.flatnonzero(~later)
    assert_same(view(contents, tmp_path / "one", rows), view(changed, tmp_path / "other", rows))


def test_a_label_reported_late_is_not_seen_before_then(tmp_path):
    contents = transactions_graph()
    reported = replace(contents, label_times=np.full(600, START + 40 * DAY))
    unlabelled = replace(contents, labels=np.full(600, -1))
    before = np.flatnonzero(contents.structure.times <= START + 40 * DAY)
    assert_same(view(reported, tmp_path / "a", before), view(unlabelled, tmp_path / "b", before))
    assert (view(reported, tmp_path / "a", range(600))["labels 1"] == 1).any()


def test_without_a_delay_no_label_is_seen(tmp_path):
    contents = transactions_graph(delay=None)
    got = view(contents, tmp_path / "graph", range(600))
    assert (got["labels 1"] == -1).all()
    assert not any("fraud" in name for name in context_names(contents.schema))


def test_a_hidden_label_changes_nothing(tmp_path):
    contents, visible = transactions_graph(), np.arange(600) % 2 == 0
    flipped = replace(contents, labels=np.where(visible, contents.labels, 1 - contents.labels.clip(0)))
    assert_same(*(view(each, tmp_path / "graph", range(600), visible) for each in (contents, flipped)))
