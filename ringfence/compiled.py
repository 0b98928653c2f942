"""Loops that NumPy would spread over many passes and calls, compiled by Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(signature: str) -> Callable[[F], F]:
    """Compiles at import, for these types alone, so that no request waits for the compiler.

    Nothing checks an index in compiled code. The machine code is kept like a .pyc file, and is renewed
    only when the function's own file changes, so it must read no constant from another.
    """

    def build(function: F) -> F:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        try:
            return cast(F, njit(signature, cache=True, **options)(function))
        except RuntimeError:  # Numba has nowhere to keep it, as on a read-only system.
            return cast(F, njit(signature, **options)(function))

    return build
