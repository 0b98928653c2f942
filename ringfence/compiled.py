"""Loops that NumPy would spread over many passes and calls, compiled by Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def compiled(signature: str | None = None) -> Callable[[F], F]:
    """Compiles at import, for these types alone, so that no request waits for the compiler.

    With no signature it compiles at the first call, which suits a loop that the service does not run.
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
