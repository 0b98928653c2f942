from dataclasses import replace

import numpy as np
import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from ringfence.graph.schema import DAY, NO_LABEL
from tests.fits import with_split
from tests.graphs import plain_graph, transactions_graph
from training.splits import make_plan


def plan_of(tmp_path, contents, split=None, max_rows=10_000):
    graph = write_graph(contents, tmp_path / "graph")
    return graph, make_plan(graph, split, max_rows, seed=0)


def test_with_a_split_only_train_labels_are_fitted_or_seen(tmp_path):
    graph, plan = plan_of(tmp_path, with_split(plain_graph()), "s")
    train, val = (
        np.flatnonzero((graph.splits["s"] == p) & (graph.labels >= 0)) for p in (Part.TRAIN, Part.VAL)
    )
    assert plan.final.train.tolist() == np.flatnonzero(plan.final.visible).tolist() == train.tolist()
    assert plan.held_out.tolist() == val.tolist()


def test_without_a_split_every_label_trains_and_each_fold_hides_its_own(tmp_path):
    graph, plan = plan_of(tmp_path, plain_graph())
    assert plan.final.train.tolist() == sorted(plan.held_out) == np.flatnonzero(graph.labels >= 0).tolist()
    for fold in plan.folds:
        assert not fold.visible[fold.held_out].any()
        assert not np.intersect1d(fold.train, fold.held_out).size


def test_a_bound_on_rows_keeps_every_fraud_and_leaves_the_held_out_rate_true(tmp_path):
    graph, plan = plan_of(tmp_path, plain_graph(nodes=6000), max_rows=2000)
    assert len(plan.final.train) == 2000
    assert graph.labels[plan.final.train].sum() == (graph.labels == 1).sum()
    assert len(plan.folds) == 1
    assert graph.labels[plan.held_out].mean() == pytest.approx(0.2, abs=0.02)


def test_transactions_are_held_out_forward_in_time_with_the_delay_as_a_gap(tmp_path):
    graph, plan = plan_of(tmp_path, transactions_graph())
    assert plan.folds
    for fold in plan.folds:
        assert graph.times[fold.train].max() + 7 * DAY < graph.times[fold.held_out].min()


def test_an_unlabelled_transaction_is_legitimate_only_once_it_has_matured(tmp_path):
    graph, plan = plan_of(tmp_path, transactions_graph())
    matured = graph.times + 7 * DAY <= graph.times.max()
    assert plan.final.train.tolist() == np.flatnonzero(matured).tolist()
    assert set(plan.labels[matured & (graph.labels == NO_LABEL)]) == {0}


def test_transactions_hide_only_test_labels_and_keep_consistency_to_the_training_period(tmp_path):
    graph, plan = plan_of(tmp_path, with_split(transactions_graph()), "s")
    np.testing.assert_array_equal(plan.final.visible, graph.splits["s"] != Part.TEST)
    assert graph.times[plan.unlabelled].max() == graph.times[plan.final.train].max()


@pytest.mark.parametrize(("label", "message"), [(0, "only labels of class '0'"), (NO_LABEL, "no labels")])
def test_fewer_than_two_classes_are_refused(tmp_path, label, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, replace(plain_graph(), labels=np.full(200, label, np.int16)))


def test_an_unknown_split_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"no split 't'\. It has s"):
        plan_of(tmp_path, with_split(plain_graph()), "t")
