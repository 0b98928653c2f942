"""The files of one import: opens them, and then reports what became of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np

from ringfence.errors import InputError
from ringfence.graph.build import check_replaceable, write_graph
from ringfence.graph.contents import Contents
from ringfence.graph.disk import release
from ringfence.graph.folder import Graph
from ringfence.graph.schema import DAY, NO_LABEL
from ringfence.tables.classes import BINARY
from ringfence.tables.files import read_table
from ringfence.tables.leaks import leak_warnings
from ringfence.tables.options import ImportOptions
from ringfence.tables.table import Table
from ringfence.tables.wording import counted, quoted

File = str | PathLike[str]


@dataclass(frozen=True)
class Imported:
    """A new graph, with what a person should be told about it."""

    graph: Graph
    summary: str
    warnings: tuple[str, ...]


class Inputs:
    """The tables of one import."""

    def __init__(self, out: File, options: ImportOptions) -> None:
        check_replaceable(Path(out))
        self._out = Path(out)
        # Not the system's temporary folder, which is often small or in memory.
        self.scratch = next(filter(Path.is_dir, self._out.resolve().parents))
        self.options = options
        self._tables: list[Table] = []

    def open(self, file: File) -> Table:
        return self.add(read_table(Path(file), self.options.encoding, self.scratch))

    def open_optional(self, file: File | None) -> Table | None:
        return None if file is None else self.open(file)

    def add(self, table: Table) -> Table:
        for column in filter(None, map(table.match, self.options.ignore)):
            table.ignore(column, "--ignore")
        self._tables.append(table)
        return table

    def check_flags(self) -> None:
        """A mistyped --ignore would leave in the very column that the user meant to keep out."""
        options = self.options
        for flag, names in (
            ("--ignore", options.ignore),
            ("--categorical", options.categorical),
            ("--label", [options.label] if options.label else []),
        ):
            for name in names:
                if not any(table.match(name) for table in self._tables):
                    raise self._tables[0].lacks(f"column {quoted(name)} for {flag}")

    def ignored(self) -> tuple[str, ...]:
        """The columns that have no use, once all uses are settled."""
        for table in self._tables:
            for column in table.unused:
                table.ignore(column, "not used from this file")
        return tuple({column: None for table in self._tables for column in table.ignored})

    def write(self, contents: Contents) -> Imported:
        schema = contents.schema
        if self.options.unlabelled == "legitimate":
            if schema.classes != BINARY:
                raise InputError("--unlabelled legitimate needs labels that are fraud or legitimate.")
            if schema.kind != "transactions":  # A transaction must first outlast the delay.
                contents = replace(contents, labels=contents.labels.clip(min=0))
        warnings = [warning for table in self._tables for warning in table.warnings]
        warnings += [*_label_warnings(contents), *leak_warnings(contents)]
        columns = [line for table in self._tables for line in _describe_columns(table)]
        while self._tables:
            release(self._tables.pop().mapped)
        graph = write_graph(contents, self._out)
        return Imported(graph, "\n".join([*columns, *_describe_graph(graph, contents)]), tuple(warnings))


def _label_warnings(contents: Contents) -> Iterator[str]:
    present = np.unique(contents.labels[contents.labels != NO_LABEL])
    if len(present) == 0:
        yield "There are no labels, so this graph can be scored but not trained on. See --label and --labels."
    elif len(present) == 1 and not (contents.schema.unlabelled_legitimate and present[0] == 1):
        advice = " If the rest are legitimate, pass --unlabelled legitimate." if present[0] == 1 else ""
        yield f"Every label is the same, so this graph cannot be trained on.{advice}"


def _describe_columns(table: Table) -> Iterator[str]:
    lines = []
    for use, run in groupby(table.frame.columns, table.uses.get):
        names = [name if name.isprintable() else quoted(name) for name in run]
        folded = [f"{names[0]} ... {names[-1]} ({len(names):,} columns)"]
        lines += [(name, use) for name in (folded if len(names) > 4 else names)]
    width = max(len(name) for name, _ in lines)
    yield table.name
    yield from (f"  {name:{width}}  {use}" for name, use in lines)


def _describe_graph(graph: Graph, contents: Contents) -> Iterator[str]:
    schema = contents.schema
    noun = {"graph": "nodes", "transfers": "accounts", "transactions": "transactions"}[schema.kind]
    names: Sequence[str] = ("legitimate", "fraud") if schema.classes == BINARY else schema.classes
    unlabelled, *counts = np.bincount(contents.labels + 1, minlength=len(names) + 1)
    title = "" if schema.classes == BINARY else "of class "
    labels = [f"{count:,} {title}{name}" for name, count in zip(names, counts, strict=True)]
    yield f"Wrote {graph.path}: {len(graph):,} {noun}"
    edges = graph.edge_counts
    if schema.kind == "transactions":
        yield "  links   " + ", ".join(f"{name} on {counted(count, 'row')}" for name, count in edges.items())
    elif schema.kind == "transfers":
        yield f"  edges   {counted(edges['out'], 'transfer')}"
    else:
        each = ", ".join(f"{count:,} {name}" for name, count in edges.items())
        yield f"  edges   {sum(edges.values()):,}" + f" ({each})" * (len(edges) > 1)
    yield "  labels  " + ", ".join([*labels, f"{unlabelled:,} unlabelled"])
    if schema.kind == "transactions" and schema.label_delay is None:
        yield "  delay   none given, so no score uses earlier labels (see --label-delay)"
    elif schema.label_delay is not None:
        after = "legitimate" if schema.unlabelled_legitimate else "unknown"
        yield f"  delay   {schema.label_delay / DAY:g} days, after which an unlabelled transaction is {after}"
