"""Imports transactions that share cards, terminals or devices. The transactions are the nodes."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Contents, Links
from ringfence.graph.disk import each_column, stacked
from ringfence.graph.keys import NO_LINK
from ringfence.graph.schema import DAY, NO_LABEL, Schema
from ringfence.graph.sorting import run_starts
from ringfence.tables.amounts import transaction_amounts
from ringfence.tables.cells import MISSING, as_link
from ringfence.tables.classes import BINARY
from ringfence.tables.columns import read_features, row_times
from ringfence.tables.index import Index
from ringfence.tables.inference import infer_kinds, infer_notation
from ringfence.tables.inputs import File, Imported, Inputs
from ringfence.tables.labels import file_labels, own_labels, read_labels, read_splits
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Reading
from ringfence.tables.table import Table
from ringfence.tables.times import read_duration
from ringfence.tables.wording import counted, listed, quoted

MAX_LINKS = 16


def import_transactions(
    transactions: File,
    out: File,
    *,
    id: str,
    time: str,
    links: Sequence[str],
    label_delay: str | None = None,
    labels: File | None = None,
    splits: File | None = None,
    options: ImportOptions | None = None,
) -> Imported:
    """Import one transaction a row. Each of the `links` columns joins it to earlier ones with that value.

    `label_delay`, such as "7d", is how long a label takes to arrive. Without it, no score uses labels.
    """
    inputs = Inputs(out, options := options or ImportOptions())
    if isinstance(links, str) or not 1 <= len(links) <= MAX_LINKS:
        raise InputError(f"Name 1 to {MAX_LINKS} columns with --link, such as the card and the terminal.")
    if options.unlabelled == "legitimate" and label_delay is None:
        raise InputError("--unlabelled legitimate needs --label-delay, to say how long a label may take.")
    table = inputs.open(transactions)
    labels_table, splits_table = inputs.open_optional(labels), inputs.open_optional(splits)
    inputs.check_flags()

    id, time = table.require("the id", "--id", id), table.require("the time", "--time", time)
    links = [table.require("a link", "--link", link) for link in links]
    table.secret.update(links)
    own = own_labels(table, id, options, labels_table)
    sources = own + file_labels(labels_table, options, id_like=id, time_like=time)
    kinds = infer_kinds(table, options)
    time_columns = [(table, time), *((source.table, source.time) for source in sources if source.time)]
    notation = infer_notation([(table, kinds)], time_columns, options)
    delay = None if label_delay is None else read_duration(label_delay, notation.time_unit, "--label-delay")

    index, first = Index.of(table, id)
    times = row_times(table, time, notation)
    keys = stacked((_read_keys(table, link) for link in links), len(table), np.uint64, table.scratch)
    columns, values = read_features(table, kinds, notation, times)
    amounts = transaction_amounts(table, kinds, notation, times, options)
    for amount in amounts:
        table.uses[amount] += ", summed over each link's history"
    if not first.all():
        _check_repeats(
            table, id, np.flatnonzero(first)[index.locate(table, id)], [times[:, None], keys, values]
        )
        times = times[first]
        keys, values = (
            stacked((cells[first] for cells in each_column(body)), len(index), body.dtype, table.scratch)
            for body in (keys, values)
        )

    found = read_labels(sources, index, notation, options)
    if found.classes != BINARY:
        raise InputError(
            f"A transaction is fraud or legitimate, but the labels are {listed(found.classes)}. "
            "Say which mean fraud with --fraud."
        )
    parts = read_splits(splits_table, index, id)
    complete = delay is not None and bool((found.values != NO_LABEL).all())
    table.warnings += _doubts(times, found.values, defaulted=delay is not None and not options.unlabelled)
    reading = Reading(
        notation=notation,
        id=id,
        time=time,
        label=own[0].label if own else None,
        label_words=found.meanings,
        ignored=inputs.ignored(),
    )
    schema = Schema(
        kind="transactions",
        columns=columns,
        relations=tuple(links),
        amounts=tuple(amounts),
        timed=True,
        label_delay=delay,
        unlabelled_legitimate=options.unlabelled == "legitimate" if options.unlabelled else complete,
        reading=reading.to_dict(),
    )
    contents = Contents(
        schema=schema,
        ids=index.ids.to_arrow(),
        values=values,
        structure=Links(times, keys),
        splits=parts,
        **found.fields,
    )
    return inputs.write(contents)


def _doubts(times: NDArray[np.int64], labels: NDArray[np.int16], *, defaulted: bool) -> list[str]:
    """What would quietly make live scores worse than the user expects."""
    doubts = []
    if defaulted and 0 < (blank := int(np.count_nonzero(labels == NO_LABEL))) < len(labels) / 2:
        doubts.append(
            f"With no label on {counted(blank, 'row')}, a transaction that is never reported stays unknown. "
            "If you report only frauds, pass --unlabelled legitimate."
        )
    if not (times % DAY).any():
        doubts.append("The times are whole days, so a transaction sees no other of its own day.")
    first, usual, newest = np.quantile(times, [0, 0.99, 1], method="lower")
    if newest - usual > max(usual - first, 30 * DAY):
        doubts.append(
            f"The newest transaction is {(newest - usual) // DAY:,} days after nearly all the others. If its "
            "time is wrong, mend it: the label delay and --retain count back from it."
        )
    return doubts


def _read_keys(table: Table, column: str) -> NDArray[np.uint64]:
    keys = pl.concat(table.in_pieces(lambda piece: piece.parse(column, partial(as_link, column), pl.UInt64)))
    distinct, missing = int(run_starts(np.sort(keys.drop_nulls())).sum()), keys.null_count()
    table.uses[column] += f", {counted(distinct, 'value')}" + f", {missing:,} missing" * bool(missing)
    about = f"{table.name}: link column {quoted(column)}"
    if distinct == len(table) - missing:
        table.warnings.append(f"{about} has no value twice, so it links nothing.")
    text = table[column].dtype == pl.String
    if text and any(cells.str.contains(r"^\d+\.0$").any() for cells in table.filled(column)):
        table.warnings.append(f'{about} has values that end in ".0". Live rows must send them as that text.')
    if text and any(cells.str.to_lowercase().is_in(MISSING).any() for cells in table.filled(column)):
        table.warnings.append(
            f"{about} holds a word that often means a missing value. It links its rows like any other "
            "value; leave those cells empty if it should not."
        )
    return keys.fill_null(NO_LINK).to_numpy()


def _check_repeats(
    table: Table, id: str, originals: NDArray[np.intp], bodies: Sequence[NDArray[Any]]
) -> None:
    """Each row must equal the first with its id, which is at `originals`, in every [rows, n] body."""
    repeats = np.flatnonzero(originals != np.arange(len(table)))
    differs = np.zeros(len(table), bool)
    for cells in chain.from_iterable(map(each_column, bodies)):
        again, before = cells[repeats], cells[originals[repeats]]
        differs[repeats] |= (again != before) & ~(np.isnan(again) & np.isnan(before))
    table.check(id, differs, "is in an earlier row with other values")
    table.uses[id] += f"; {counted(len(repeats), 'repeated row')} dropped"
