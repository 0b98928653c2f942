"""A partitioned graph, as one rank holds it. docs/distributed.md describes the files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.folder import MANIFEST, Graph, JournalMark
from ringfence.graph.history import evidence_time, is_fraud
from ringfence.graph.lists import offsets_of
from ringfence.graph.ranks import Ranks
from ringfence.graph.schema import Schema
from ringfence.graph.timeline import Timeline

FORMAT = 1


def part_file(part: int, name: str) -> str:
    return f"part-{part}.{name}.npy"


def count_parts(path: Path) -> int | None:
    """How many parts a folder from `ringfence partition` has; None for anything else."""
    try:
        return int(json.loads((path / MANIFEST).read_bytes())["parts"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


class Partition(Graph):
    """What is known of every node (id, label, split, time, owner), and one part's features and lists.

    Row `row` of the graph is row `places[row]` of `values` on rank `owners[row]`, and its lists are there
    too. The lists that transactions share have `list_owners` and `list_places` of their own. So read it
    through a `PartitionSource`.
    """

    def __init__(self, path: Path | str, ranks: Ranks) -> None:
        self.path, self.ranks = Path(path), ranks
        if (parts := count_parts(self.path)) != ranks.count:
            found = "is not a partitioned graph" if parts is None else f"has {parts} parts"
            raise InputError(
                f"{path} {found}, and there are {ranks.count} ranks. "
                f"Run `ringfence partition GRAPH --parts {ranks.count}`, and train on what it writes."
            )
        manifest = json.loads((self.path / MANIFEST).read_bytes())
        if (version := manifest["ringfence_partition"]) != FORMAT:
            raise InputError(f"{path} has partition format {version}, not {FORMAT}. Partition it again.")
        self.id, self.edge_counts = manifest["id"], manifest["edges"]
        self.layout: str = manifest["layout"]  # Tells apart two partitions of one graph.
        self.schema = Schema.from_dict(manifest["schema"])
        self.journal = JournalMark(**manifest["journal"]) if manifest["journal"] else None
        own = f"part-{ranks.rank}."
        self.files = {
            name: saved
            for name, saved in manifest["files"].items()
            if name.startswith(own) or not name.startswith("part-")
        }
        for name, saved in self.files.items():
            if not (self.path / name).is_file() or (self.path / name).stat().st_size != saved["bytes"]:
                raise self._damaged(name)
        self._arrays = {
            name.removeprefix(own).removesuffix(".npy"): np.asarray(np.load(self.path / name, mmap_mode="c"))
            for name in self.files
            if name.endswith(".npy")
        }
        self.ids = pa.ipc.open_file(pa.memory_map(str(self.path / "ids.arrow"))).get_batch(0)[0]
        self.keys, self.labels, self.times = (
            self.array("keys"),
            self.array("labels"),
            self._arrays.get("times"),
        )
        self.label_times, self.label_known = self.array("label_times"), self.array("label_known")
        self.values, self.offsets, self.members = map(self.array, ("values", "offsets", "members"))
        self.splits = dict(zip(manifest["splits"], self.array("splits"), strict=True))
        self.newest_time = manifest["newest_time"]

    def frauds(self, labels: NDArray[Any]) -> Timeline:
        """Found from this part's lists, since the links of most frauds are on other ranks."""
        entries = np.flatnonzero(is_fraud(labels)[self.members])
        rows, lists = self.members[entries], self.offsets.searchsorted(entries, side="right") - 1
        known = evidence_time(self.schema, self.timeline.times[entries], self.label_known[rows])
        order = np.lexsort((self.keys[rows], known, lists))
        amounts, counts = np.empty((len(rows), 0), np.float32), np.arange(len(rows) + 1)[:, None]
        return Timeline(offsets_of(lists, len(self.offsets) - 1), known[order], rows[order], amounts, counts)
