"""Makes a fraud graph of any size, for demos and benchmarks.

Frauds come in rings that are densely joined. Each member also hides among ordinary edges, and its own
features are only slightly unusual, so it is the neighbourhood that gives it away.
"""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.random import Generator
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.scratch import scratch_in

FRAUD_SHARE = 0.05
RING_SIZES = (8, 32)
RING_EDGES = 0.8  # Draws of an edge inside a ring, per fraud, as a share of the graph's edges per node.
CAMOUFLAGE = 0.5  # A fraud's ordinary edges, as a share of anyone else's.
SHIFT = 1.5  # How far frauds' features lie from the rest, in standard deviations.
LABELLED_SHARE = 0.01
FEWEST_LABELS = 1200
MISSED, FALSE_ALARMS = 0.05, 0.002  # The shares of wrong labels among frauds, and among the rest.

_CHUNK = 2**22  # Edges or feature values made at a time.
_MARK = b"ringfence.synth"


def synthesize(
    out: str | PathLike[str], *, nodes: int, edges: int, features: int = 32, seed: int = 0
) -> None:
    """Write `out`/nodes.parquet (id, f0, f1, ..., label) and `out`/edges.parquet (src, dst).

    The edges are distinct, and the same arguments give the same files. It holds 17 bytes an edge at most.
    """
    for name, value, least, most in (
        ("nodes", nodes, 100, 2**31 - 1),
        ("edges", edges, 0, min(nodes * (nodes - 1) // 4, 2**31 - 1)),
        ("features", features, 1, 4096),
        ("seed", seed, 0, 2**63 - 1),
    ):
        if not least <= value <= most:
            raise InputError(f"--{name} must be from {least:,} to {most:,}, not {value:,}.")
    random = np.random.default_rng(seed)
    is_fraud = random.permutation(nodes) < FRAUD_SHARE * nodes
    files = {
        "nodes.parquet": _node_tables(random, is_fraud, features),
        "edges.parquet": _edge_tables(random, is_fraud, edges),
    }
    folder = Path(out)
    for name in files:
        _check_replaceable(folder / name)
    with scratch_in(folder) as scratch:
        for name, tables in files.items():
            _write(scratch / name, tables)
        for name in files:
            (scratch / name).replace(folder / name)


def _node_tables(random: Generator, is_fraud: NDArray[np.bool_], features: int) -> Iterator[pa.Table]:
    nodes = len(is_fraud)
    labels = is_fraud ^ (random.random(nodes) < np.where(is_fraud, MISSED, FALSE_ALARMS))
    hidden = random.random(nodes) >= max(LABELLED_SHARE, min(FEWEST_LABELS / nodes, 0.5))
    telling = min(features, 4)
    shift = np.zeros((features, 1), np.float32)
    shift[random.choice(features, telling, replace=False)] = SHIFT / telling**0.5
    step = max(_CHUNK // features, 1)
    for start in range(0, nodes, step):
        rows = np.arange(start, min(start + step, nodes))
        values = random.standard_normal((features, len(rows)), np.float32) + shift * is_fraud[rows]
        values[::2] = np.exp(values[::2])  # Half are skewed, as amounts and counts are.
        columns = {f"f{place}": column for place, column in enumerate(values)}
        yield pa.table(
            {"id": rows, **columns, "label": pa.array(labels[rows].astype(np.int8), mask=hidden[rows])}
        )


def _edge_tables(random: Generator, is_fraud: NDArray[np.bool_], edges: int) -> Iterator[pa.Table]:
    """An edge is the one number `low * nodes + high`, so a sort finds repeats, which are drawn again."""
    nodes, frauds = len(is_fraud), random.permutation(np.flatnonzero(is_fraud))
    popularity = random.permutation(nodes)
    pairs = np.empty(edges, np.int64)
    ring_edges = _ring_edges(random, nodes, frauds, round(RING_EDGES * FRAUD_SHARE * edges))
    filled = len(ring_edges)
    pairs[:filled] = ring_edges
    while filled < edges:
        while filled < edges:
            count = min(_CHUNK, edges - filled)
            # Cubing a uniform number gives degrees a power-law tail with exponent 2.5.
            hubs = popularity[(random.random(count) ** 3 * nodes).astype(np.int64)]
            others = random.integers(nodes, size=count)
            kept = ~(is_fraud[hubs] | is_fraud[others]) | (random.random(count) < CAMOUFLAGE)
            drawn = _pairs(nodes, hubs[kept], others[kept])
            pairs[filled : filled + len(drawn)] = drawn
            filled += len(drawn)
        pairs.sort()
        distinct = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        filled = len(distinct)
        pairs[:filled] = distinct
        del distinct
    for start in range(0, max(edges, 1), _CHUNK):
        src, dst = np.divmod(pairs[start : start + _CHUNK], nodes)
        yield pa.table({"src": src.astype(np.int32), "dst": dst.astype(np.int32)})


def _ring_edges(random: Generator, nodes: int, frauds: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Up to `count` edges, each inside one ring. A ring is a run of `frauds`."""
    bounds = np.r_[0, random.integers(*RING_SIZES, size=len(frauds), endpoint=True).cumsum()].clip(
        max=len(frauds)
    )
    members = random.integers(len(frauds), size=count)
    rings = np.searchsorted(bounds, members, side="right")
    return np.unique(
        _pairs(nodes, frauds[members], frauds[random.integers(bounds[rings - 1], bounds[rings])])
    )


def _pairs(nodes: int, one: NDArray[np.int64], other: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.extract(one != other, np.minimum(one, other) * nodes + np.maximum(one, other))


def _check_replaceable(file: Path) -> None:
    try:
        if not file.exists() or _MARK in (pyarrow.parquet.read_schema(file).metadata or {}):
            return
    except pa.ArrowInvalid:
        pass
    raise InputError(f"{file} was not made by `ringfence synth`, and would be lost. Choose another folder.")


def _write(file: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(
        file, first.schema.with_metadata({_MARK: b"1"}), use_dictionary=False
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
