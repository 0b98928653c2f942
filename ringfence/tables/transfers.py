"""Imports transfers between accounts. The accounts are the nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Contents, Transfers
from ringfence.graph.disk import Spill, chunks, each_column, joined_by_name, release
from ringfence.graph.lists import Arrays
from ringfence.graph.schema import Column, Schema
from ringfence.tables.amounts import transfer_amounts
from ringfence.tables.columns import read_features, read_numbers, row_times
from ringfence.tables.distinct import Distinct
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

    index = _list_accounts(table, src, dst, described)
    times = row_times(table, time, notation) if time else np.broadcast_to(0, len(table))
    amounts = transfer_amounts(table, kinds[table], notation, times, options)
    structure = _read_transfers(table, index, (src, dst, id), times, amounts, notation)
    _describe_amounts(table, amounts)

    columns, values = _read_accounts(described, kinds, index, notation, table.scratch)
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
    imported = inputs.write(contents)
    # Only sorting finds the repeats. Their warning still goes with this table's others, which come first.
    warnings, own = list(imported.warnings), len(table.warnings)
    warnings[own:own] = _dropped(table, structure, imported.graph.edge_counts["out"])
    return replace(imported, warnings=tuple(warnings))


def _set_label_aside(table: Table, options: ImportOptions) -> None:
    """A fraud flag outside the labels file would hand the model its answer."""
    names = [*FRAUD_NAMES, *filter(None, [options.label])]
    while column := table.find("a label", "--label", None, names):
        table.ignore(column, "a label; those of accounts come from --labels")


def _evident_id(table: Table, options: ImportOptions) -> str | None:
    kept = {table.match(name) for name in (*options.amount, *options.categorical)}
    for column in table.unused:
        named = column not in kept and (is_id_name(column) or _is_code(table, column))
        if named and is_near_unique(table, column):
            return column
    return None


def _is_code(table: Table, column: str) -> bool:
    """Whether a column is like a hash or a reference: one word of letters and digits."""
    code = r"^[\w-]*[A-Za-z][\w-]*\d[\w-]*$"
    return table[column].dtype == pl.String and table.head(column).str.contains(code).all()


def _list_accounts(table: Table, src: str, dst: str, described: Sequence[tuple[Table, str]]) -> Index:
    """In the order first met: those `described` in a (table, id column), then senders, then receivers."""

    def check(piece: Table) -> None:
        senders, receivers = piece.ids(src, required=False), piece.ids(dst, required=False)
        piece.check(src, senders.is_null() & receivers.is_null(), f"and {dst} are both empty")

    def mentions() -> Iterator[pl.Series]:
        for each, column in (*described, (table, src), (table, dst)):
            for ids in each.in_pieces(partial(Table.ids, column=column, required=each is not table)):
                yield ids.drop_nulls()

    list(table.in_pieces(check))
    # Copied through Arrow, since polars would leave the text spread over the table on disk.
    accounts = pl.concat(pl.Series(ids.to_arrow()) for ids in Distinct(mentions, table.scratch))
    return Index(accounts, f"{table.name} or the accounts")


def _read_transfers(
    table: Table,
    index: Index,
    columns: tuple[str, str, str | None],
    times: NDArray[np.int64],
    amounts: Sequence[Amount],
    notation: Notation,
) -> Transfers:
    """On disk, the rows that have both accounts. The `columns` are the sender, the receiver and the id."""
    src, dst, id = columns

    def read(piece: Table) -> Arrays:
        sums = np.empty((len(piece), len(amounts)), np.float32)
        for place, amount in enumerate(amounts):
            sums[:, place] = _read_amount(piece, amount, notation).to_numpy()
        ids = piece.ids(id, required=False) if id else [None] * len(piece)
        return {
            "src": index.rows(piece.ids(src, required=False)),
            "dst": index.rows(piece.ids(dst, required=False)),
            "fingerprints": np.fromiter(map(fingerprint, map(bytes, sums), ids), np.uint64, len(piece)),
            "amounts": sums,
        }

    def whole_rows() -> Iterator[Arrays]:
        done = 0
        for piece in table.in_pieces(read):
            whole = (piece["src"] >= 0) & (piece["dst"] >= 0)
            piece["times"] = times[done : (done := done + len(whole))]
            yield {name: array[whole] for name, array in piece.items()}
            release(times)

    return Transfers(**joined_by_name(whole_rows(), table.scratch))


def _read_amount(table: Table, amount: Amount, notation: Notation) -> pl.Series:
    if amount.kind == "number":
        return read_numbers(table, amount.column, notation)
    return table.parse(amount.column, amount.parser(notation), pl.Float64)


def _describe_amounts(table: Table, amounts: Sequence[Amount]) -> None:
    for amount in amounts:
        how = "summed" if amount.category is None else "each value counted"
        table.uses[amount.column] = f"{amount.kind}, {how} over each account's transfers"
    for column in table.unused:
        table.ignore(column, "not an amount; see --amount and --time")


def _read_accounts(
    described: Sequence[tuple[Table, str]],
    kinds: dict[Table, Kinds],
    index: Index,
    notation: Notation,
    scratch: Path | None,
) -> tuple[tuple[Column, ...], NDArray[np.float32]]:
    """The features in each (table, id column); NaN for an account that a table leaves out."""
    columns: tuple[Column, ...] = ()
    with Spill(scratch, np.float32) as values:
        for table, id_column in described:
            if shared := [column.name for column in columns if column.name in kinds[table]]:
                raise InputError(
                    f"{table.name} and the labels file both have {listed(shared)}. Keep one of each."
                )
            rows = index.locate(table, id_column)
            own, block = read_features(table, kinds[table], notation)
            overwritten = np.zeros(len(table), bool)
            for cells in each_column(block):
                placed = np.full(len(index), np.nan, np.float32)
                placed[rows] = cells
                overwritten |= placed[rows].view(np.uint32) != cells.view(np.uint32)
                values.append(placed)
            table.check(id_column, overwritten, "is in another row with other values")
            columns += own
        return columns, values.mapped().reshape(len(columns), len(index)).T


def _dropped(table: Table, transfers: Transfers, kept: int) -> list[str]:
    """A warning, unless the transfers `kept` are all of the table's rows."""
    ends = zip(chunks(transfers.src), chunks(transfers.dst), strict=True)
    between = sum(int(np.count_nonzero(src != dst)) for src, dst in ends)
    counts = {
        "lack an account": len(table) - len(transfers.src),
        "go to the sender itself": len(transfers.src) - between,
        "repeat another row (--time or --id may tell them apart)": between - kept,
    }
    dropped = [f"{count:,} that {reason}" for reason, count in counts.items() if count]
    return [f"{table.name}: some rows add no transfer: {'; '.join(dropped)}."] if dropped else []
