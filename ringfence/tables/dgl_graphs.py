"""Imports a DGL graph, from memory or from a file."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from ringfence.errors import InputError
from ringfence.graph.dgl import DGLGraph, from_dgl, read_dgl
from ringfence.tables.graphs import MAX_RELATIONS
from ringfence.tables.inputs import File, Imported, Inputs
from ringfence.tables.options import ImportOptions


def import_dgl(graph: DGLGraph | File, out: File, *, options: ImportOptions | None = None) -> Imported:
    """Import a `DGLGraph`, or a file from `dgl.save_graphs`. `from_dgl` says which fields are read.

    Of the options, only `ignore` (features are named f0, f1 and so on) and `unlabelled` apply.
    """
    inputs = Inputs(out, options := options or ImportOptions())
    for name, default in vars(ImportOptions()).items():
        if name not in ("ignore", "unlabelled") and getattr(options, name) != default:
            raise InputError(f"--{name.replace('_', '-')} does not go with --dgl.")
    contents = from_dgl(read_dgl(Path(graph)) if isinstance(graph, str | PathLike) else graph)
    schema = contents.schema
    if len(schema.relations) > MAX_RELATIONS:
        raise InputError(f"The DGL graph has more than {MAX_RELATIONS} edge types. Merge or drop some.")
    names = [column.name for column in schema.columns]
    if unknown := sorted(set(options.ignore) - set(names)):
        raise InputError(
            f"There is no feature {unknown[0]!r} for --ignore; they are f0 to f{len(names) - 1}."
        )
    if options.ignore:
        kept = [number for number, name in enumerate(names) if name not in options.ignore]
        schema = replace(schema, columns=tuple(schema.columns[number] for number in kept))
        contents = replace(contents, schema=schema, values=contents.values[:, kept])
    return inputs.write(contents)
