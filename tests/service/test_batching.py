import asyncio
import threading
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.errors import StoreError
from service import batching
from service.batching import Batcher, Limits, OverloadedError

ROOMY = Limits(batch=100, waiting=1000)


def run_together(run, items, limits=ROOMY, size=lambda item: 1):
    """The outcome of each item, and the batches that `run` was given."""
    batches = []

    def recorded(batch):
        batches.append(batch)
        return run(batch)

    async def main():
        with closing(Batcher("test", recorded, limits)) as batcher:
            outcomes = [batcher.submit(item, size(item)) for item in items]
            return await asyncio.gather(*outcomes, return_exceptions=True)

    return asyncio.run(main()), batches


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 12), max_size=40))
def test_each_request_gets_its_own_result_from_batches_that_keep_order_and_size(sizes):
    limits = Limits(batch=10, waiting=1000)
    outcomes, batches = run_together(
        lambda batch: [-item for item in batch], sizes, limits, lambda item: item
    )
    assert outcomes == [-size for size in sizes]
    assert [item for batch in batches for item in batch] == sizes
    assert all(sum(batch) <= 10 or len(batch) == 1 for batch in batches)


def test_requests_that_arrive_together_share_a_batch():
    assert run_together(list, [1, 2, 3])[1] == [[1, 2, 3]]


def test_a_request_that_breaks_its_batch_fails_alone():
    (first, broken, last), _ = run_together(lambda batch: [6 // item for item in batch], [2, 0, 3])
    assert (first, last) == (3, 2)
    assert isinstance(broken, ZeroDivisionError)


def test_a_store_that_is_down_is_tried_once_for_the_whole_batch():
    def down(batch):
        raise StoreError("down")

    outcomes, batches = run_together(down, [1, 2, 3])
    assert [str(outcome) for outcome in outcomes] == ["down"] * 3
    assert len(batches) == 1


def test_a_request_that_waited_too_long_is_refused_and_never_run():
    (outcome,), batches = run_together(list, [1], Limits(batch=1, waiting=1, wait_seconds=-1))
    assert isinstance(outcome, OverloadedError)
    assert batches == []


def test_no_request_waits_past_its_deadline_for_a_batch_that_hangs():
    release = threading.Event()

    def held(batch):
        release.wait(60)
        return batch

    async def main():
        limits = Limits(batch=1, waiting=1, wait_seconds=0.5, deadline_seconds=1)
        with closing(Batcher("test", held, limits)) as batcher:
            running = batcher.submit("running")
            await asyncio.sleep(0)
            outcomes = await asyncio.gather(running, batcher.submit("waiting"), return_exceptions=True)
            release.set()
            return *map(str, outcomes), await batcher.submit("later")

    running, waiting, later = asyncio.run(main())
    assert ("took over 1 s" in running, "waited over 0.5 s" in waiting, later) == (True, True, "later")


def test_a_full_queue_refuses_at_once_and_a_cancelled_request_disturbs_nobody():
    release = threading.Event()

    def held(batch):
        release.wait(10)
        return batch

    async def main():
        with closing(Batcher("test", held, Limits(batch=2, waiting=2))) as batcher:
            cancelled, running = batcher.submit("cancelled"), batcher.submit("running")
            await asyncio.sleep(0)
            waiting = batcher.submit("waiting", 2)
            with pytest.raises(OverloadedError, match="full"):
                batcher.submit("refused")
            cancelled.cancel()
            release.set()
            return await running, await waiting, await batcher.submit("later")

    assert asyncio.run(main()) == ("running", "waiting", "later")


@pytest.mark.parametrize(("items", "slow", "threads_used"), [(25, True, 1), (26, True, 2), (50, False, 1)])
def test_a_second_thread_starts_only_for_a_backlog_of_slow_batches(monkeypatch, items, slow, threads_used):
    monkeypatch.setattr(batching, "SLOW_SECONDS", -1 if slow else 60)
    used = set()

    def run(batch):
        used.add(threading.get_ident())
        return batch

    outcomes, _ = run_together(run, range(items), Limits(batch=10, waiting=100, backlog=6))
    assert (outcomes, len(used)) == (list(range(items)), threads_used)
