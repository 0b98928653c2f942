"""Scores every node of a graph folder into a file."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from ringfence.errors import InputError
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.models.model import Model
from ringfence.progress import progress
from ringfence.scoring.encodings import with_encodings
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.scratch import scratch_in

ROWS_PER_WRITE = 1 << 16
WRITERS = {".csv": CSVWriter, ".parquet": ParquetWriter}


def score_graph(model: Model, graph: Graph, out: Path) -> int:
    """Write `node_id` and `score`, with every known label as evidence, and count the flagged nodes.

    With more than two classes, `class` and each class's probability follow. The file appears only when whole.
    """
    suffix = out.suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"Cannot tell the format of {out}. End its name in .csv or .parquet.")
    model.needs.check(graph.needs(()))
    graph.verify()
    source, flagged = FolderSource(graph), 0

    def table(start: int, stop: int) -> pa.Table:
        probabilities = score_nodes(model, source, np.arange(start, stop))
        text = _inert if suffix == ".csv" else pa.array
        columns = {"node_id": text(graph.ids[start:stop]), "score": headline(probabilities)}
        if len(model.classes) > 2:
            columns["class"] = text(pa.array(model.classes).take(probabilities.argmax(axis=1)))
            columns |= {f"p_{name}": each for name, each in zip(model.classes, probabilities.T, strict=True)}
        return pa.table(columns)

    with scratch_in(out.parent) as scratch:
        draft, model = scratch / out.name, with_encodings(model, source, out.parent)
        with WRITERS[suffix](str(draft), table(0, 0).schema) as writer:
            for start in progress(range(0, len(graph), ROWS_PER_WRITE), "Scoring"):
                rows = table(start, min(start + ROWS_PER_WRITE, len(graph)))
                writer.write_table(rows)
                flagged += int((rows["score"].to_numpy() >= model.threshold).sum())
        draft.replace(out)
    return flagged


def _inert(text: pa.Array) -> pa.Array:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula. A signed number stays."""
    number = pc.match_substring_regex(text, r"^[+-][0-9.]+$")
    return pc.if_else(number, text, pc.replace_substring_regex(text, r"^[=+\-@\t\r]", r"'\0"))
