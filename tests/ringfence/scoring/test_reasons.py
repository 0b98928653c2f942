from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logit

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Contents, Edges
from ringfence.graph.keys import category_code
from ringfence.graph.schema import Column, Schema
from ringfence.graph.source import FolderSource
from ringfence.scoring.reasons import explain_id, explain_nodes
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.fits import KINDS, quick, with_split
from training.fitting import fit

PAIRS = 200


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Nodes in pairs. A fraud is one that pays by "gift card", or whose partner's `risk` is high."""
    rng, rows = np.random.default_rng(0), np.arange(2 * PAIRS)
    gift, risky = rows % 20 == 0, rows % 20 == 3
    method = np.where(gift, category_code("gift card"), category_code("bank"))
    columns = (Column("noise"), Column("method", "category", ("bank", "gift card")), Column("risk"))
    contents = Contents(
        schema=Schema(kind="graph", columns=columns, relations=("partner",)),
        ids=pa.array([f"n{row}" for row in rows]),
        values=np.column_stack([rng.normal(size=len(rows)), method, 9.0 * risky]).astype(np.float32),
        labels=(gift | risky[rows ^ 1]).astype(np.int16),
        structure=Edges(*(rows[end::2].astype(np.int32) for end in (0, 1)), np.zeros(PAIRS, np.int16)),
    )
    graph = write_graph(contents, tmp_path_factory.mktemp("planted") / "graph")
    return contents, graph, fit(graph, quick(forest={"trees": 20, "rounds": 30})).model


def test_the_planted_feature_comes_first_with_the_users_own_words(planted):
    _, graph, model = planted
    found = explain_id(model, FolderSource(graph), "n20")
    first = found.reasons[0]
    assert found.flagged
    assert (first.kind, first.name, first.value) == ("feature", "method", "gift card")
    assert first.amount > 2


def test_a_neighbours_amount_is_the_log_odds_lost_without_that_edge(planted, tmp_path):
    contents, graph, model = planted
    found = explain_id(model, FolderSource(graph), "n2")
    reason = next(reason for reason in found.reasons if reason.kind == "neighbour")
    edges = contents.structure
    others = Edges(*(each[edges.src != 2] for each in (edges.src, edges.dst, edges.relation)))
    without = explain_id(
        model, FolderSource(write_graph(replace(contents, structure=others), tmp_path / "g")), "n2"
    )
    assert reason.name == "n3"
    assert reason.amount == pytest.approx(logit(found.score) - logit(without.score), abs=0.01)
    assert abs(reason.amount) > 1
    assert {reason.kind for reason in without.reasons} <= {"feature"}


def test_a_date_is_given_as_a_date(planted, tmp_path):
    contents = planted[0]
    schema = replace(contents.schema, columns=(Column("opened", "date"),))
    values = (20_000.5 * contents.labels[:, None]).astype(np.float32)
    graph = write_graph(replace(contents, schema=schema, values=values), tmp_path / "graph")
    found = explain_id(fit(graph, quick()).model, FolderSource(graph), "n20")
    assert ("opened", "2024-10-04") in [(reason.name, reason.value) for reason in found.reasons]


def test_an_unknown_id_is_named(planted):
    _, graph, model = planted
    with pytest.raises(InputError, match="no node 'nobody'"):
        explain_id(model, FolderSource(graph), "nobody")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("learner", ["forest", "consisgad"])
def test_reasons_are_the_same_alone_in_a_batch_and_from_the_store(kind, learner, tmp_path):
    graph = write_graph(with_split(KINDS[kind]()), tmp_path / "graph")
    model, rows = fit(graph, quick(learner), split="s").model, np.arange(0, 100, 9)
    together = explain_nodes(model, FolderSource(graph), rows)
    assert any(together)
    with Store() as store:
        publish(graph, store)
        for row, expected in zip(rows, together, strict=True):
            alone = store.read(lambda source, row=row: explain_id(model, source, f"n{row}")).reasons
            sizes = [abs(reason.amount) for reason in alone]
            assert sizes == sorted(sizes, reverse=True)
            assert {(r.kind, r.name): r.amount for r in alone} == pytest.approx(
                {(r.kind, r.name): r.amount for r in expected}, abs=2e-3
            )
