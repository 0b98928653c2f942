"""Imports transfers between accounts. The accounts are the nodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Contents, Transfers
from ringfence.graph.schema import Column, Schema
from ringfence.tables.amounts import transfer_amounts
from ringfence.tables.columns import read_features, read_numbers, read_times
from ringfence.tables.graphs import DST_NAMES, SRC_NAMES
from ringfence.tables.index import Index
from ringfence.tables.inference import Kinds, infer_kinds, infer_notation, is_id_name, is_near_unique
from ringfence.tables.inputs import File, Imported, Inputs
from ringfence.tables.labels import FRAUD_NAMES, file_labels, find_id, read_labels, read_splits
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Amount, Notation, Reading, fingerprint
from ringfence.tables.table import Table
from ringfence.tables.wording import listed


def import_transfers(
    transfers: File,
    out: File,
    *,
    src: str | None = None,
    dst: str | None = None,
    time: str | None = None,
    id: str | None = None,
    labels: File | None = None,
    accounts: File | None = None,
    splits: File | None = None,
    options: ImportOptions | None = None,
) -> Imported:
    """Import one transfer a row, from the account in column `src` to the one in `dst`.

    The other columns of `labels` and `accounts` become features of the accounts. Rows that agree in
    accounts, time, amounts and `id` are one transfer.
    """
    inputs = Inputs(out, options := options or ImportOptions())
    if labels and accounts and Path(labels) == Path(accounts):
        accounts = None
    table = inputs.open(transfers)
    labels_table, accounts_table = inputs.open_optional(labels), inputs.open_optional(accounts)
    splits_table = inputs.open_optional(splits)
    inputs.check_flags()

    src = table.require("the sender", "--from", src, SRC_NAMES)
    dst = table.require("the receiver", "--to", dst, DST_NAMES)
    time = table.find("the time", "--time", time)
    sources = file_labels(labels_table, options, time_like=time)
    described = [(source.table, source.id) for source in sources]
    id_like = sources[0].id if sources else None
    if accounts_table is not None:
        named = options.label_id if options.label_id and accounts_table.match(options.label_id) else None
        described.append((accounts_table, find_id(accounts_table, "--label-id", named, id_like)))
    for other in filter(None, (table, accounts_table)):
        _set_label_aside(other, options)
    id = table.find("the transfer's id", "--id", id or _evident_id(table, options))
    kinds = {each: infer_kinds(each, options) for each in (table, *(other for other, _ in described))}
    time_columns = [(table, time)] if time else []
    time_columns += [(source.table, source.time) for source in sources if source.time]
    notation = infer_notation(list(kinds.items()), time_columns, options)

    senders, receivers = table.ids(src, required=False), table.ids(dst, required=False)
    table.check(src, senders.is_null() & receivers.is_null(), f"and {dst} are both empty")
    everyone = pl.concat([*(other.ids(column) for other, column in described), senders, receivers])
    index = Index(everyone.drop_nulls().unique(maintain_order=True), f"{table.name} or the accounts")
    times = read_times(table, time, notation).to_numpy() if time else np.zeros(len(table), np.int64)
    amounts = transfer_amounts(table, kinds[table], notation, times, options)
    sums = _read_amounts(table, amounts, notation)
    transfer_ids = table.ids(id, required=False) if id else [None] * len(table)
    prints = np.fromiter(map(fingerprint, map(bytes, sums), transfer_ids), np.uint64, len(table))
    src_rows, dst_rows = index.rows(senders), index.rows(receivers)
    whole = (src_rows >= 0) & (dst_rows >= 0)
    structure = Transfers(src_rows[whole], dst_rows[whole], times[whole], prints[whole], sums[whole])
    _warn_of_dropped(table, structure)

    columns, values = _read_accounts([(*pair, kinds[pair[0]]) for pair in described], index, notation)
    found = read_labels(sources, index, notation, options)
    parts = read_splits(splits_table, index, id_like)
    reading = Reading(
        notation=notation,
        id=id,
        time=time,
        label=None,
        src=src,
        dst=dst,
        amounts=tuple(amounts),
        label_words=found.meanings,
        ignored=inputs.ignored(),
    )
    schema = Schema(
        kind="transfers",
        columns=columns,
        relations=("in", "out"),
        classes=found.classes,
        amounts=tuple(amount.name for amount in amounts),
        timed=time is not None,
        reading=reading.to_dict(),
    )
    contents = Contents(
        schema=schema,
        ids=index.ids.to_arrow(),
        values=values,
        structure=structure,
        splits=parts,
        **found.fields,
    )
    return inputs.write(contents)


def _set_label_aside(table: Table, options: ImportOptions) -> None:
    """A fraud flag outside the labels file would hand the model its answer."""
    names = [*FRAUD_NAMES, *filter(None, [options.label])]
    while column := table.find("a label", "--label", None, names):
        table.ignore(column, "a label; those of accounts come from --labels")


def _evident_id(table: Table, options: ImportOptions) -> str | None:
    kept = {table.match(name) for name in (*options.amount, *options.categorical)}
    for column in table.unused:
        cells = table[column]
        if column not in kept and (is_id_name(column) or _is_code(cells)) and is_near_unique(cells):
            return column
    return None


def _is_code(cells: pl.Series) -> bool:
    """Whether a column is like a hash or a reference: one word of letters and digits."""
    first = cells.drop_nulls().head(100)
    return cells.dtype == pl.String and first.str.contains(r"^[\w-]*[A-Za-z][\w-]*\d[\w-]*$").all()


def _read_amounts(table: Table, amounts: Sequence[Amount], notation: Notation) -> NDArray[np.float32]:
    sums = np.empty((len(table), len(amounts)), np.float32)
    for place, amount in enumerate(amounts):
        if amount.kind == "number":
            sums[:, place] = read_numbers(table, amount.column, notation).to_numpy()
        else:
            sums[:, place] = table.parse(amount.column, amount.parser(notation), pl.Float64).to_numpy()
        how = "summed" if amount.category is None else "each value counted"
        table.uses[amount.column] = f"{amount.kind}, {how} over each account's transfers"
    for column in table.unused:
        table.ignore(column, "not an amount; see --amount and --time")
    return sums


def _read_accounts(
    described: Sequence[tuple[Table, str, Kinds]], index: Index, notation: Notation
) -> tuple[tuple[Column, ...], NDArray[np.float32]]:
    """The features in each (table, id column, kinds); NaN for an account that a table leaves out."""
    columns: tuple[Column, ...] = ()
    values = np.full((len(index), sum(len(kinds) for _, _, kinds in described)), np.nan, np.float32)
    for table, id_column, kinds in described:
        if shared := [column.name for column in columns if column.name in kinds]:
            raise InputError(
                f"{table.name} and the labels file both have {listed(shared)}. Keep one of each."
            )
        rows = index.locate(table, id_column)
        own, block = read_features(table, kinds, notation)
        place = slice(len(columns), len(columns) + len(own))
        values[rows, place] = block
        overwritten = (values[rows, place].view(np.uint32) != block.view(np.uint32)).any(axis=1)
        table.check(id_column, overwritten, "is in another row with other values")
        columns += own
    return columns, values


def _warn_of_dropped(table: Table, transfers: Transfers) -> None:
    rows = pl.DataFrame([transfers.src, transfers.dst, transfers.times, transfers.fingerprints], orient="col")
    between = rows.filter(transfers.src != transfers.dst)
    counts = {
        "lack an account": len(table) - len(rows),
        "go to the sender itself": len(rows) - len(between),
        "repeat another row (--time or --id may tell them apart)": len(between) - between.n_unique(),
    }
    if dropped := [f"{count:,} that {reason}" for reason, count in counts.items() if count]:
        table.warnings.append(f"{table.name}: some rows add no transfer: {'; '.join(dropped)}.")
