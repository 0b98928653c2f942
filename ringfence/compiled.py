"""Loops that NumPy would spread over many passes and calls, compiled by Numba."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache, InTreeCacheLocator
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """What `cache=True` installs, except that a full disk or a damaged file only costs a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)  # type: ignore[no-untyped-call]

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)  # type: ignore[no-untyped-call]


class ReadOnlyLocator(InTreeCacheLocator):
    """For NUMBA_CACHE_LOCATOR_CLASSES in an image. Numba's own reads no folder that it cannot write."""

    def ensure_cache_path(self) -> None:
        pass


def compiled(signature: str | None = None) -> Callable[[F], F]:
    """Compiles at import, for these types alone, so that no request waits for the compiler.

    With no signature it compiles at the first call, which suits a loop that the service does not run.
    Nothing checks an index in compiled code. The machine code is kept like a .pyc file, and is renewed
    only when the function's own file changes, so it must read no constant from another.
    """

    def build(function: F) -> F:
        dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
        with suppress(RuntimeError):  # Numba has nowhere to keep it, as on a read-only system.
            dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        if signature:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return cast(F, dispatcher)

    return build


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Has the CPU start to load a flat `place` of an array. One that is out of range does no harm."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
        address, word = builder.bitcast(address, ir.IntType(8).as_pointer()), ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], form)
        builder.call(call, [address, word(0), word(3), word(1)])  # To read, into every cache, as data.

    return types.void(array, types.int64), build


prefetch = cast(Callable[[Any, Any], None], _prefetch)  # Numba supplies the first argument.
