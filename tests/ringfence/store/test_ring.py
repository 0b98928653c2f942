import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.store.ring import Ring


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), limit=st.sampled_from([0, 300, 2_000, 10**6]), clashing=st.booleans())
def test_what_is_found_is_the_last_value_put_however_full_the_ring(seed, limit, clashing):
    rng, ring, held = np.random.default_rng(seed), Ring(200, 16, limit), {}
    keys = np.arange(100) if clashing else rng.integers(-(2**63), 2**63 - 1, 100)
    for _ in range(60):
        some = rng.choice(keys, rng.integers(20), replace=False)
        if (draw := rng.random()) < 0.7:
            values = [rng.bytes(rng.integers(4, 24)) for _ in some]
            ring.put(some, values)
            held |= dict(zip(some.tolist(), values, strict=True))
        elif draw < 0.95:
            ring.remove(some)
            held = {key: value for key, value in held.items() if key not in some}
        else:
            ring.clear()
            held = {}
        rows, missing = ring.get(keys, 16)
        for place in np.setdiff1d(np.arange(len(keys)), missing):
            assert rows[place].tobytes().startswith(held[keys[place]][:16])


def test_nearly_all_that_there_is_room_for_is_found():
    keys = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 20_000)
    ring = Ring(len(keys) + 1, 8, 10**7)
    for some in keys.reshape(-1, 50):
        ring.put(some, [key.tobytes() for key in some])
    assert len(ring.get(keys, 8)[1]) < 100
    assert not ring.full


def test_a_read_past_the_margin_is_refused():
    with pytest.raises(ValueError, match="17 bytes"):
        Ring(1, 16, 100).get(np.zeros(1, np.int64), 17)
