"""Whatever order writes come in, and whatever happens in between, the store ends as the import would."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.ringfence.store.histories import IDS, SCHEMAS, history, imported
from tests.servers import start_afresh
from tests.subgraphs import assert_same, assert_store_equals, seen

pytestmark = [pytest.mark.usefixtures("small_pages"), pytest.mark.parametrize("kind", SCHEMAS)]


def start(store, store_url, tmp_path, kind, seed):
    """Publish a part of a history. Returns the rest, shuffled and with replays, and the final import."""
    start_afresh(store_url)
    rng = random.Random(seed)
    structure, others = history(kind, seed)
    cut = rng.randrange(5, len(structure))
    publish(write_graph(imported(kind, structure[:cut]), tmp_path / "first"), store)
    live = [*structure[cut:], *others, *rng.choices(structure + others, k=40)]
    rng.shuffle(live)
    requests = [live[at : at + 20] for at in range(0, len(live), 20)]
    return requests, write_graph(imported(kind, structure + others), tmp_path / "final")


@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_writes_in_any_order_with_a_republish_in_between_equal_the_import(
    store, store_url, tmp_path, kind, seed
):
    requests, final = start(store, store_url, tmp_path, kind, seed)
    third = len(requests) // 3
    for request in requests[:third]:
        store.write(request)
    exported = export(store, tmp_path / "exported")
    for request in requests[third : 2 * third]:
        store.write(request)
    publish(exported, store)
    for request in requests[2 * third :]:
        store.write(request)

    assert_store_equals(store, final, IDS)
    assert_store_equals(store, final, IDS, fanouts=(32,))
    folded = export(store, tmp_path / "folded")
    assert_same(seen(FolderSource(folded), IDS), seen(FolderSource(final), IDS))
    assert folded.edge_counts == final.edge_counts


def test_concurrent_writers_readers_and_a_publisher_lose_nothing(store, store_url, tmp_path, kind):
    requests, final = start(store, store_url, tmp_path, kind, seed=1)

    def write_and_read(share):
        with Store(store_url) as replica:
            for request in share:
                replica.write(request)
                assert replica.read(lambda source: seen(source, IDS))["found"].any()

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write_and_read, requests[number::3]) for number in range(3)]
        for _ in range(2):
            publish(export(store, tmp_path / "exported"), store)
        for writer in writers:
            writer.result()
    assert_store_equals(store, final, IDS)
