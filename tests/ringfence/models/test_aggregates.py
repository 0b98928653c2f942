from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Contents, Edges
from ringfence.graph.keys import category_code
from ringfence.graph.schema import NO_LABEL, Column, Schema
from ringfence.graph.source import FolderSource
from ringfence.models.aggregates import Aggregates, View
from tests.fits import KINDS


def recipe(graph, **changes):
    needs = graph.needs((12, 3), labels=True)
    width = len(needs.columns)
    every = {"vocabularies": ((),) * width, "summarised": tuple(range(width)), "priors": (0.8, 0.2)}
    return Aggregates(view=View.TWO_HOPS, needs=needs, **every | changes)


def inputs(graph, rows, aggregates=None):
    aggregates = aggregates or recipe(graph)
    return aggregates.compute(FolderSource(graph).subgraph(torch.tensor(rows), aggregates.needs))


def star(tmp_path, values, labels, column=None):
    """Node 0 joined to all the others but the last, which stands alone."""
    leaves = np.arange(1, len(values) - 1, dtype=np.int32)
    contents = Contents(
        schema=Schema(kind="graph", columns=(column or Column("x"),), relations=("r",)),
        ids=pa.array(map(str, range(len(values)))),
        values=np.array(values, np.float32)[:, None],
        labels=np.array(labels, np.int16),
        structure=Edges(0 * leaves, leaves, np.zeros(len(leaves), np.int16)),
    )
    return write_graph(contents, tmp_path / "star")


@pytest.fixture(scope="module", params=KINDS)
def graph(request, tmp_path_factory):
    return write_graph(KINDS[request.param](), tmp_path_factory.mktemp("aggregates") / "graph")


def test_summaries_skip_missing_values_and_unknown_labels(tmp_path):
    graph = star(tmp_path, [10, 1, 4, np.nan, 7], [1, 1, 0, NO_LABEL, 0])
    centre, alone = inputs(graph, [0, 4])[View.RANGES]
    leaf, hub = np.log(2), np.log(4)
    means = [10, 3, 2.5, leaf, (1 + 0.2) / 3]
    assert centre == pytest.approx([*means, 5, (3 * leaf + hub) / 4, 1, leaf, 10, hub])
    assert alone == pytest.approx([7, 0, np.nan, np.nan, 0.2, 7, 0, 7, 0, 7, 0], nan_ok=True)


def test_a_category_becomes_a_rank_and_flags_and_an_unseen_one_ranks_last(tmp_path):
    red, blue, new = map(category_code, ["red", "blue", "new"])
    graph = star(tmp_path, [blue, red, new], [0, 0, 1], Column("colour", "category"))
    own = inputs(graph, [0, 1, 2], recipe(graph, vocabularies=((red, blue),)))[View.OWN]
    assert own.tolist() == [[1, 0, 1], [0, 1, 0], [2, 0, 0]]


def test_infinite_values_give_finite_inputs(tmp_path):
    graph = star(tmp_path, [np.inf, -np.inf, np.inf, 0], [0, 1, 0, 1])
    assert np.isfinite(inputs(graph, [0])[-1]).all()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(rows=st.lists(st.integers(0, 99), min_size=1, max_size=40))
def test_a_nodes_inputs_do_not_depend_on_its_batch_to_the_last_bit(graph, rows):
    assert inputs(graph, rows)[-1][0].tobytes() == inputs(graph, rows[:1])[-1].tobytes()


def test_a_narrower_view_is_the_start_of_a_wider_one(graph):
    widest = inputs(graph, [0, 1, 2])[-1]
    narrow = replace(recipe(graph), view=View.MEANS, needs=graph.needs((12,), labels=True))
    means = inputs(graph, [0, 1, 2], narrow)[-1]
    np.testing.assert_array_equal(means, widest[:, : means.shape[1]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_nodes_own_label_reaches_its_neighbours_inputs_and_never_its_own(kind, tmp_path):
    contents, rows = KINDS[kind](), list(range(100))
    seen = []
    for label in (0, 1):
        contents.labels[1] = label
        seen.append(inputs(write_graph(contents, tmp_path / str(label)), rows)[-1])
    np.testing.assert_array_equal(seen[0][1], seen[1][1])
    assert not np.array_equal(*seen, equal_nan=True)
