"""A full disk, as one process sees it."""

import resource
from contextlib import contextmanager

import pytest


@contextmanager
def full_disk(pid, room=0):
    """No file can be written past its first `room` bytes."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux can set another process's limits.")
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
