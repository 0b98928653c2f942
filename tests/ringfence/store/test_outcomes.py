import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.keys import node_key
from ringfence.graph.schema import DAY
from ringfence.graph.writes import Decision, Erasure, LabelWrite, TransactionWrite
from ringfence.store.export import export
from ringfence.store.outcomes import read_outcomes
from ringfence.store.publish import publish
from tests.graphs import START, transactions_graph
from tests.servers import start_afresh

LAST_DAY = 40


def history(rng):
    ids = [f"t{number}" for number in range(60)]
    transactions = [
        TransactionWrite(
            node,
            START + rng.randrange(LAST_DAY * 24) * DAY // 24,
            {},
            {},
            rng.choice([None, None, "0", "1"]),
            Decision(rng.choice([0.25, 0.5, 0.75]), 0.5, 1),
        )
        for node in ids
    ]
    labels = [
        LabelWrite(rng.choice(ids), rng.choice([None, "0", "1"]), START + at, START) for at in range(80)
    ]
    return transactions, labels, [Erasure(node_key(node)) for node in rng.sample(ids, 5)]


def expected(transactions, labels, erasures, days, unlabelled_legitimate):
    counts, present = np.zeros((2, 2), int), {write.id: write.label for write in [*transactions, *labels]}
    for write in transactions:
        day, label = (write.time - START) // DAY, present[write.id]
        matured = day < LAST_DAY - 7
        known = matured if unlabelled_legitimate else label is not None
        if known and day >= LAST_DAY - 7 - days and Erasure(node_key(write.id)) not in erasures:
            counts[int(write.decision.flagged), int(label == "1")] += 1
    return counts.tolist()


@pytest.mark.parametrize("unlabelled_legitimate", [True, False])
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_the_counts_follow_corrections_withdrawals_replays_erasures_and_a_republish_in_any_order(
    store, store_url, tmp_path, unlabelled_legitimate, seed
):
    start_afresh(store_url)
    rng, contents = random.Random(seed), transactions_graph(20, days=LAST_DAY)
    schema = replace(contents.schema, unlabelled_legitimate=unlabelled_legitimate)
    publish(write_graph(replace(contents, schema=schema), tmp_path / "graph"), store)
    transactions, labels, erasures = story = history(rng)
    writes = [*transactions, *labels, *erasures, *rng.sample(transactions + labels, 30)]
    rng.shuffle(writes)
    for at in range(0, len(writes), 25):
        store.write(writes[at : at + 25])
        if at == 50:
            exported = export(store, tmp_path / "exported")
        if at == 100:
            publish(exported, store)
    for days in (7, 30):
        counts = read_outcomes(store.backend, store.generation(), START + LAST_DAY * DAY, days)
        assert counts.tolist() == expected(*story, days, unlabelled_legitimate)
