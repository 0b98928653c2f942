from concurrent.futures import ThreadPoolExecutor

from ringfence.store.notes import Notes
from ringfence.store.store import Store


def test_replicas_that_change_one_note_lose_nothing_and_leave_the_journal_alone(store, store_url):
    def count(times):
        with Store(store_url) as replica:
            for _ in range(times):
                Notes(replica.backend, int).update("count", lambda count: (count or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [25] * 4))
    assert Notes(store.backend, int).read(["count", "other"]) == [100, None]
    assert store.state()[1].position == 0
