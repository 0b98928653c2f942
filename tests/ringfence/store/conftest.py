import pytest

from ringfence.store import pages
from ringfence.store.store import Store


@pytest.fixture
def store(store_url):
    with Store(store_url) as opened:
        yield opened


@pytest.fixture
def small_pages(monkeypatch):
    """Deep trees from short lists."""
    monkeypatch.setattr(pages, "ROWS_PER_PAGE", 3)
