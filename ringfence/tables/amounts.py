"""Chooses the columns that are summed over a card's or an account's history."""

from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.tables.columns import category_names, read_numbers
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
        if kind == "boolean" or (kind == "number" and _is_flag(read_numbers(table, column, notation))):
            extra = [Amount(column, kind)]
        elif kind == "category" and 1 < len(names := category_names(table, column)) <= MAX_INDICATORS:
            extra = [Amount(column, kind, name) for name in sorted(names)]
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
    quantities = (column for column in numbers if _is_quantity(read_numbers(table, column, notation), times))
    return list(islice(quantities, MAX_TRANSACTION_AMOUNTS))


def _is_flag(numbers: pl.Series) -> bool:
    return numbers.drop_nulls().is_in([0.0, 1.0]).all()


def _is_quantity(numbers: pl.Series, times: NDArray[np.int64]) -> bool:
    """False for a flag, and for what only counts up with time, as a block height or a row number does."""
    sample = pl.DataFrame({"time": times, "number": numbers}).gather_every(len(times) // 10_000 + 1)
    sample = sample.drop_nulls().sort(["time", "number"] if times.any() else "time", maintain_order=True)
    return not _is_flag(numbers) and not (len(sample) >= 20 and sample["number"].is_sorted())
