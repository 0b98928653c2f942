"""Random numbers that are a function of a key."""

from typing import Any

BITS = 31


def scatter(keys: Any) -> Any:
    """Hashes int64 keys, in a NumPy array or a tensor, to numbers of `BITS` bits. Products wrap around."""
    mixed = keys * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 32)) * 0x5851F42D4C957F2D
    return (mixed >> 32) & (2**BITS - 1)
