import pytest

from tests.faults.payments import Payments
from tests.faults.rewrites import Rewrites


@pytest.fixture(scope="module", params=[Payments, Rewrites])
def load(request):
    """A kind of traffic. Only the second is served through the caches."""
    return request.param
