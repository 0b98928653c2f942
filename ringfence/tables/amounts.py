"""Chooses the columns that are summed over a card's or an account's history."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.disk import chunks
from ringfence.tables.columns import category_names, read_numbers, warn_of_spellings
from ringfence.tables.distinct import every
from ringfence.tables.inference import Kinds
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Amount, Notation
from ringfence.tables.table import Table
from ringfence.tables.wording import words

MAX_TRANSACTION_AMOUNTS = 4
MAX_TRANSFER_AMOUNTS = 12
MAX_INDICATORS = 8  # For one column.

_AMOUNT_WORDS = {"amount", "amt", "value", "price", "total", "sum", "cost"}
_TIME_WORDS = {"time", "timestamp", "date", "step"}


def transaction_amounts(
    table: Table, kinds: Kinds, notation: Notation, times: NDArray[np.int64], options: ImportOptions
) -> list[str]:
    return _given(table, kinds, options, MAX_TRANSACTION_AMOUNTS) or _evident(table, kinds, notation, times)


def transfer_amounts(
    table: Table, kinds: Kinds, notation: Notation, times: NDArray[np.int64], options: ImportOptions
) -> list[Amount]:
    """A transfer is no node, so a flag or a category can only count through the sum of its indicator."""
    chosen = _given(table, kinds, options, MAX_TRANSFER_AMOUNTS) or _evident(table, kinds, notation, times)
    amounts = [Amount(column, kinds[column]) for column in chosen]
    for column, kind in kinds.items():
        if column in chosen:
            continue
        extra = []
        if kind == "boolean" or (kind == "number" and _is_flag(table, column, notation)):
            extra = [Amount(column, kind)]
        elif kind == "category" and 1 < len(names := _few_names(table, column)) <= MAX_INDICATORS:
            extra = [Amount(column, kind, name) for name in sorted(names)]
            warn_of_spellings(table, column, sorted(names))
        if len(amounts) + len(extra) <= MAX_TRANSFER_AMOUNTS:
            amounts += extra
    return amounts


def _given(table: Table, kinds: Kinds, options: ImportOptions, most: int) -> list[str]:
    columns = {table.match(name) or name: None for name in options.amount}
    if len(columns) > most:
        raise InputError(f"--amount is given {len(columns)} times; the limit is {most}.")
    for column in columns:
        if kinds.get(column) not in ("number", "boolean"):
            raise table.lacks(f"column of numbers {column!r} for --amount")
    return list(columns)


def _evident(table: Table, kinds: Kinds, notation: Notation, times: NDArray[np.int64]) -> list[str]:
    """The numbers that are named like an amount or, failing those, the first few quantities."""
    numbers = [column for column, kind in kinds.items() if kind == "number"]
    if named := [column for column in numbers if _AMOUNT_WORDS.intersection(words(column))]:
        return named[:MAX_TRANSACTION_AMOUNTS]
    numbers = [column for column in numbers if not _TIME_WORDS.intersection(words(column))]
    quantities = (column for column in numbers if _is_quantity(table, column, notation, times))
    return list(islice(quantities, MAX_TRANSACTION_AMOUNTS))


def _few_names(table: Table, column: str) -> set[str]:
    """A column's categories, or enough of them to show that there are too many."""
    names: set[str] = set()
    for found in table.in_pieces(lambda piece: category_names(piece, column)):
        names.update(found)
        if len(names) > MAX_INDICATORS:
            break
    return names


def _numbers(table: Table, column: str, notation: Notation) -> Iterator[pl.Series]:
    return table.in_pieces(lambda piece: read_numbers(piece, column, notation))


def _is_flag(table: Table, column: str, notation: Notation) -> bool:
    """Reads to the end, so that a bad cell is refused wherever it is."""
    return min(numbers.drop_nulls().is_in([0.0, 1.0]).all() for numbers in _numbers(table, column, notation))


def _is_quantity(table: Table, column: str, notation: Notation, times: NDArray[np.int64]) -> bool:
    """False for a flag, and for what only counts up with time, as a block height or a row number does."""
    if _is_flag(table, column, notation):
        return False
    step = len(table) // 10_000 + 1
    moments, numbers = (
        every(step, map(pl.Series, chunks(times))),
        every(step, _numbers(table, column, notation)),
    )
    sample = pl.DataFrame({"time": moments, "number": numbers}, {"time": pl.Int64, "number": pl.Float64})
    timed = any(piece.any() for piece in chunks(times))
    sample = sample.drop_nulls().sort(["time", "number"] if timed else "time", maintain_order=True)
    return not (len(sample) >= 20 and sample["number"].is_sorted())
