"""Stable hashes of users' text. Graph folders, stores and models all hold these, so they never change.

Hashing needs no shared vocabulary, so two imports, or two replicas that meet a new card at the same
moment, agree without talking to each other.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

NO_LINK = 0


def node_key(node_id: str) -> int:
    """A node's internal id."""
    return xxh3_64_intdigest(node_id.encode())


def node_keys(node_ids: Collection[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, node_ids)), np.uint64, len(node_ids))


def link_key(column: str, value: str) -> int:
    """Stands for one card, terminal or device; the value itself is never stored."""
    return xxh3_64_intdigest(value.encode(), node_key(column))


def category_code(value: str) -> float:
    """A category as a feature value: 24 bits, which a float32 holds exactly."""
    return float(node_key(value) >> 40)
