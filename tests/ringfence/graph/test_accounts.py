from dataclasses import fields, replace

import numpy as np
import pytest

from ringfence.graph.accounts import node_columns
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Transfers
from ringfence.graph.schema import DAY
from ringfence.graph.source import FolderSource
from tests.graphs import START, transfers_graph
from tests.subgraphs import assert_same, seen


def test_the_derived_columns_are_what_their_names_say(tmp_path):
    contents = transfers_graph(30, 1500)
    graph, transfers = write_graph(contents, tmp_path / "graph"), contents.structure
    for row in range(30):
        named = dict(
            zip((column.name for column in node_columns(graph.schema)), graph.values[row], strict=True)
        )
        came, went = (
            (transfers.dst == row) & (transfers.src != row),
            (transfers.src == row) & (transfers.dst != row),
        )
        amounts = transfers.amounts[:, 0].astype(float)
        expected = {
            "in: transfers": came.sum(),
            "in: counterparties": len(set(transfers.src[came])),
            "out: counterparties": len(set(transfers.dst[went])),
            "out: total amount": amounts[went].sum(),
            "in: spread of amount (log)": np.log1p(amounts[came]).std(),
            "in: days active": np.ptp(transfers.times[came]) / DAY,
            "share of amount that went out": amounts[went].sum() / amounts[came | went].sum(),
            "days from first in to first out": (transfers.times[went].min() - transfers.times[came].min())
            / DAY,
        }
        assert {name: named[name] for name in expected} == pytest.approx(expected, 1e-4)


def test_an_account_with_a_timed_label_trains_on_what_it_had_done_by_then(tmp_path):
    contents, then = transfers_graph(), START + 20 * DAY
    contents = replace(contents, label_times=np.full(100, then))
    by_then = contents.structure.times <= then
    past = Transfers(*(getattr(contents.structure, field.name)[by_then] for field in fields(Transfers)))
    # Labels given at that same moment are not evidence yet.
    cut_short = replace(contents, structure=past, labels=np.full(100, -1))
    ids = contents.ids.to_pylist()
    assert_same(
        seen(FolderSource(write_graph(contents, tmp_path / "whole"), as_labelled=True), ids),
        seen(FolderSource(write_graph(cut_short, tmp_path / "past")), ids),
    )
