"""A partitioned graph, as one rank holds it. docs/distributed.md describes the files."""

import json
from pathlib import Path

from ringfence.errors import InputError
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.ranks import Ranks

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
        if (parts := count_parts(self.path)) is None:
            remedy = f"ringfence partition GRAPH --parts {ranks.count}"
            raise InputError(f"{path} is not a partitioned graph. Make one with `{remedy}`.")
        if parts != ranks.count:
            raise InputError(
                f"{path} has {parts} parts, so it trains on {parts} ranks, not {ranks.count}. See --ranks."
            )
        manifest = json.loads((self.path / MANIFEST).read_bytes())
        if (version := manifest["ringfence_partition"]) != FORMAT:
            raise InputError(f"{path} has partition format {version}, not {FORMAT}. Partition it again.")
        mine = {
            name: saved
            for name, saved in manifest["files"].items()
            if name.startswith(f"part-{ranks.rank}.") or not name.startswith("part-")
        }
        self._map(manifest, mine)
        self.newest_time = manifest["newest_time"]
        self.layout: str = manifest["files"]["owners.npy"]["xxh3"]  # Tells apart two partitions of a graph.
