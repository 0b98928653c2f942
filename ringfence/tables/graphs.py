"""Imports a graph that already exists, as a table of nodes and a table of edges."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Contents, Edges
from ringfence.graph.disk import Spill, chunks
from ringfence.graph.schema import ONLY_RELATION, Schema
from ringfence.progress import progress
from ringfence.tables.cells import as_category_name
from ringfence.tables.columns import read_features, warn_of_spellings
from ringfence.tables.files import read_parts
from ringfence.tables.index import Index
from ringfence.tables.inference import infer_kinds, infer_notation
from ringfence.tables.inputs import File, Imported, Inputs
from ringfence.tables.labels import file_labels, find_id, own_labels, read_labels, read_splits
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Reading
from ringfence.tables.table import Table
from ringfence.tables.wording import quoted

MAX_RELATIONS = 32
SRC_NAMES = ("src", "source", "from", "sender", "srcid", "sourceid", "fromid")
DST_NAMES = ("dst", "target", "to", "receiver", "dest", "destination", "dstid", "targetid", "toid")


def import_graph(
    nodes: File,
    edges: File,
    out: File,
    *,
    labels: File | None = None,
    splits: File | None = None,
    id: str | None = None,
    src: str | None = None,
    dst: str | None = None,
    relation: str | None = None,
    options: ImportOptions | None = None,
) -> Imported:
    """Import nodes (an id, features and perhaps a label) and undirected edges (src, dst, perhaps relation).

    `id`, `src`, `dst` and `relation` name those columns where the files call them something unusual.
    """
    inputs = Inputs(out, options := options or ImportOptions())
    if options.amount:
        raise InputError("--amount is for --transfers and --transactions.")
    table = inputs.open(nodes)
    edge_parts = read_parts(Path(edges), options.encoding)
    first = inputs.add(next(edge_parts))
    labels_table, splits_table = inputs.open_optional(labels), inputs.open_optional(splits)
    inputs.check_flags()

    id = find_id(table, "--id", id)
    src = first.require("one end", "--from", src, SRC_NAMES)
    dst = first.require("the other end", "--to", dst, DST_NAMES)
    relation = first.find("the relation", "--relation", relation, ("relation", "edgetype", "etype", "type"))
    sources = own_labels(table, id, options, labels_table) + file_labels(labels_table, options, id_like=id)
    kinds = infer_kinds(table, options)
    notation = infer_notation([(table, kinds)], [(s.table, s.time) for s in sources if s.time], options)

    index, new = Index.of(table, id)
    table.check(id, ~new, "is in an earlier row too")
    columns, values = read_features(table, kinds, notation)
    found = read_labels(sources, index, notation, options)
    parts = read_splits(splits_table, index, id)
    relations, structure = _read_edges(chain([first], edge_parts), index, src, dst, relation, inputs.scratch)
    if relation is not None:
        warn_of_spellings(first, relation, relations)

    reading = Reading(notation=notation, label_words=found.meanings, ignored=inputs.ignored())
    schema = Schema(
        kind="graph", columns=columns, relations=relations, classes=found.classes, reading=reading.to_dict()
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


def _read_edges(
    parts: Iterable[Table], index: Index, src: str, dst: str, relation: str | None, scratch: Path
) -> tuple[tuple[str, ...], Edges]:
    """The relations in order of name, and the edges, on disk. Only one part is in memory at a time."""
    names: list[str] = []
    with (
        Spill(scratch, np.int32) as sources,
        Spill(scratch, np.int32) as targets,
        Spill(scratch, np.int8) as as_met,
        Spill(scratch, np.int16) as by_name,
    ):
        for part in progress(parts, "Reading edges"):
            if lacking := {src, dst, relation or src}.difference(part.frame.columns):
                raise part.lacks(f"column {quoted(lacking.pop())} in some of its rows")
            sources.append(index.locate(part, src))
            targets.append(index.locate(part, dst))
            as_met.append(
                np.zeros(len(part), np.int8) if relation is None else _relations(part, relation, names)
            )
        names = names or [ONLY_RELATION]
        ranks = np.argsort(np.argsort(names)).astype(np.int16)
        for codes in chunks(as_met.mapped()):
            by_name.append(ranks[codes])
        return tuple(sorted(names)), Edges(sources.mapped(), targets.mapped(), by_name.mapped())


def _relations(part: Table, column: str, names: list[str]) -> NDArray[np.int32]:
    """Each edge's place in `names`, to which new relations are added."""
    cells = part.parse(column, as_category_name, pl.String)
    part.check(column, cells.is_null(), "is empty")
    names += set(cells.unique().head(MAX_RELATIONS + 1)).difference(names)
    if len(names) > MAX_RELATIONS:
        raise InputError(
            f"{part.name}: column {quoted(column)} has more than {MAX_RELATIONS} relations. "
            "Merge some, or pass it to --ignore."
        )
    return Index(pl.Series(names, dtype=pl.String), part.name).rows(cells)
