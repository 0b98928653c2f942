"""The graph folder: a manifest and memory-mapped arrays. docs/formats.md describes each file."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_hexdigest

from ringfence.errors import InputError
from ringfence.graph.history import evidence_time, is_fraud
from ringfence.graph.keys import node_keys
from ringfence.graph.needs import offered
from ringfence.graph.schema import ALWAYS, Needs, Schema
from ringfence.graph.timeline import Timeline

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class JournalMark:
    """A folder made by `export` holds every write of one store up to this position."""

    position: int
    token: str  # Of the entry at that position.


def checksum(path: Path) -> str:
    digest = xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def manifest_id(manifest: dict[str, Any]) -> str:
    """A hash of all that follows the header, and so, through their checksums, of every file."""
    body = {name: value for name, value in manifest.items() if name not in ("ringfence_graph", "id")}
    return xxh3_64_hexdigest(json.dumps(body).encode())


def _advice(path: Path) -> str:
    nodes, edges = path / "nodes.parquet", path / "edges.parquet"
    if nodes.exists() and edges.exists():
        command = shlex.join(["ringfence", "import", "--nodes", str(nodes), "--edges", str(edges)])
        return f"Import its tables into a new folder first: `{command} --out GRAPH`."
    return "Nothing is there. " * (not path.exists()) + "Make one with `ringfence import`."


class Graph:
    """An open graph folder. Nodes are rows; list `row * relations + r` holds a node's neighbours.

    A transaction instead points, through `array("links")`, at lists that it shares with others.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if "ringfence_partition" in manifest:
                raise InputError(
                    f"{self.path} is a partition, which only `ringfence train` reads. "
                    "Give the graph folder that it was cut from."
                )
            version = manifest["ringfence_graph"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a graph folder. {_advice(self.path)}") from error
        if version != FORMAT:
            raise InputError(f"{self.path} has graph format {version}, not {FORMAT}. Upgrade Ringfence.")
        if manifest.get("id") != manifest_id(manifest):
            raise self._damaged(MANIFEST)
        try:
            self._map(manifest, manifest["files"])
        except Exception:
            self.verify()  # Names the file, if it is damage that a reader has stumbled on.
            raise
        self.carried = (self.path / "carried.msgpack").read_bytes()

    def _map(self, manifest: dict[str, Any], files: dict[str, dict[str, Any]]) -> None:
        """Open `files`, each under the word before its suffix."""
        self.files = files
        self.id: str = manifest["id"]
        self.schema = Schema.from_dict(manifest["schema"])
        self.edge_counts: dict[str, int] = manifest["edges"]
        self.journal = JournalMark(**manifest["journal"]) if manifest["journal"] else None
        for name, saved in self.files.items():
            if not (self.path / name).is_file() or (self.path / name).stat().st_size != saved["bytes"]:
                raise self._damaged(name)
        # Everything is mapped now, so that an import over this folder cannot mix two graphs. The mapping is
        # copy-on-write because torch takes only writable arrays.
        self._arrays = {
            name.split(".")[-2]: np.asarray(np.load(self.path / name, mmap_mode="c"))
            for name in self.files
            if name.endswith(".npy")
        }
        self.ids: pa.Array = pa.ipc.open_file(pa.memory_map(str(self.path / "ids.arrow"))).get_batch(0)[0]
        self.keys: NDArray[np.uint64] = self.array("keys")
        self.values: NDArray[np.float32] = self.array("values")
        self.labels: NDArray[np.int16] = self.array("labels")
        self.label_times: NDArray[np.int64] = self.array("label_times")
        self.label_known: NDArray[np.int64] = self.array("label_known")
        self.times: NDArray[np.int64] | None = self._arrays.get("times")
        self.offsets: NDArray[np.int64] = self.array("offsets")
        self.members: NDArray[np.int32] = self.array("members")
        self.splits: dict[str, NDArray[np.int8]] = dict(
            zip(manifest["splits"], self.array("splits"), strict=True)
        )

    def __len__(self) -> int:
        return len(self.keys)

    def array(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def needs(self, fanouts: tuple[int, ...], labels: bool = False) -> Needs:
        """The needs of a model that reads all of this graph."""
        return offered(self.schema, fanouts, labels=labels)

    @property
    def written(self) -> float:
        """When it was imported or exported, in seconds since 1970."""
        return (self.path / MANIFEST).stat().st_mtime

    @cached_property
    def newest_time(self) -> int:
        """Of any transaction or transfer."""
        times = self._arrays.get("times", self._arrays.get("entry_times"))
        return ALWAYS if times is None else int(times.max(initial=ALWAYS))

    @cached_property
    def timeline(self) -> Timeline:
        """The lists of a graph of transfers or transactions."""
        times, amounts, totals = map(self.array, ("entry_times", "entry_amounts", "totals"))
        return Timeline(self.offsets, times, self.members, amounts, totals)

    def frauds(self, labels: NDArray[Any]) -> Timeline:
        """Each key's frauds among `labels`, by the time that they became evidence."""
        entries = np.flatnonzero(is_fraud(labels)[self.members])
        rows, lists = self.members[entries], self.offsets.searchsorted(entries, side="right") - 1
        known = evidence_time(self.schema, self.timeline.times[entries], self.label_known[rows])
        order = np.lexsort((self.keys[rows], known, lists))
        amounts, counts = np.empty((len(rows), 0), np.float32), np.arange(len(rows) + 1)[:, None]
        offsets = np.append(0, np.bincount(lists, minlength=len(self.offsets) - 1).cumsum())
        return Timeline(offsets, known[order], rows[order], amounts, counts)

    def rows_of_keys(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        """The row with each key, or -1."""
        order = self.array("by_key")
        rows = order.take(np.searchsorted(self.keys, keys, sorter=order), mode="clip")
        return np.where(self.keys[rows] == keys, rows, -1)

    def rows(self, ids: Sequence[str]) -> NDArray[np.int64]:
        """The row with each id, or -1."""
        rows = self.rows_of_keys(node_keys(ids))
        held = self.ids.take(rows.clip(min=0)).to_pylist()
        return np.where([asked == found for asked, found in zip(ids, held, strict=True)], rows, -1)

    def verify(self) -> None:
        """Read every file and compare it with its checksum."""
        for name, saved in self.files.items():
            if not (self.path / name).is_file() or checksum(self.path / name) != saved["xxh3"]:
                raise self._damaged(name)

    def _damaged(self, name: str) -> InputError:
        return InputError(
            f"{self.path / name} is missing or damaged. Restore the folder, or import it again."
        )
