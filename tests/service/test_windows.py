import pytest

from ringfence.store.store import Store
from service.windows import SLICES, Tally, Window


@pytest.fixture
def backend(redis_url):
    with Store(redis_url) as store:
        yield store.backend


def tally(flagged):
    one = Tally.empty(signals=2)
    one.outcomes[0, 0] = one.bins[1, 1, 3] = flagged
    return one


def flagged(window, model, now):
    total = window.total(model, 2, now)
    assert total.bins[1, 1, 3] == total.bins.sum() == total.outcomes[0, 0]
    return total.outcomes.sum()


def test_replicas_add_up_models_stay_apart_and_old_traffic_slides_out(backend):
    one, other = Window(backend, 120), Window(backend, 120)
    one.add("a", tally(1), now=1000)
    other.add("a", tally(2), now=1001)
    other.add("b", tally(4), now=1002)
    one.add("a", tally(8), now=1060)
    assert [flagged(one, "a", now) for now in (1060, 1119, 1120, 1180)] == [11, 11, 8, 0]
    assert flagged(one, "b", 1060) == 4


def test_a_window_holds_a_fixed_number_of_keys_however_long_it_runs(backend, redis_server):
    window = Window(backend, 12)
    for now in range(100):
        window.add("a", tally(1), now)
    assert (flagged(window, "a", 99), redis_server.client.dbsize()) == (SLICES, SLICES)
