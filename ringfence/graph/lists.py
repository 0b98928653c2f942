"""Edges, transfers and links, sorted into the ordered lists of a graph folder."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.contents import Edges, Links, Transfers
from ringfence.graph.disk import Spill, chunks, joined, release
from ringfence.graph.keys import NO_LINK
from ringfence.graph.sorting import LOW, grouped, pack, run_starts, sort_distinct, unpack

Arrays = dict[str, NDArray[Any]]
_TIED_RUNS = 1 << 13  # Sorted at once; few enough to stay in the cache.
_CHUNK = 1 << 20
_TIMED_ROW = np.dtype([("time", np.int64), ("key", np.uint64), ("row", np.int32)])


def edge_lists(edges: Edges, keys: NDArray[np.uint64], relations: int, scratch: Path) -> Arrays:
    """Each list is ordered by the XOR of its two ends' keys, a hash of the edge's external ids.

    So a node's first k neighbours are a fair sample, and the same one in every import and store.
    """
    lengths = np.zeros(len(keys) * relations + 1, np.int64)
    with Spill(scratch, np.int32) as members:
        for pairs in _whole_lists(sort_distinct(_edge_pairs(edges, relations), np.uint64, scratch)):
            lists, others = unpack(pairs)
            first = lists[0]
            apart = lists // relations != others
            lists, others = lists[apart], others[apart]
            members.append(others[grouped(lists, np.argsort(keys[lists // relations] ^ keys[others]))])
            counts = np.bincount(lists - first)
            lengths[first + 1 : first + 1 + len(counts)] = counts
        return {"offsets": lengths.cumsum(out=lengths), "members": members.mapped()}


def _edge_pairs(edges: Edges, relations: int) -> Iterator[NDArray[np.uint64]]:
    """Each edge's two (list, member) pairs."""
    columns = (edges.src, edges.dst, edges.relation)
    for src, dst, relation in zip(*(chunks(each, _CHUNK) for each in columns), strict=True):
        ends = np.stack([src, dst]).astype(np.int64)
        yield pack(ends * relations + relation, ends[::-1]).ravel()


def _whole_lists(pieces: Iterable[NDArray[np.uint64]]) -> Iterator[NDArray[np.uint64]]:
    """Sorted (list, member) pairs, cut only between lists."""
    held = np.empty(0, np.uint64)
    for piece in pieces:
        held = np.concatenate([held, piece])
        if cut := held.searchsorted(held[-1] & ~LOW):
            yield held[:cut]
            held = held[cut:]
    if len(held):
        yield held


def transfer_tie(src_key: Any, dst_key: Any, fingerprint: Any) -> Any:
    """Orders the transfers of one instant, and tells a replay from a new one."""
    return src_key ^ dst_key ^ fingerprint


def transfer_lists(transfers: Transfers, keys: NDArray[np.uint64]) -> Arrays:
    """An account's list 0 is what came in and list 1 what went out, each by time."""
    src, dst = transfers.src.astype(np.int64), transfers.dst.astype(np.int64)
    ties = transfer_tie(keys[src], keys[dst], transfers.fingerprints)
    order = _by_time(transfers.times, ties, src)
    order = order[run_starts(transfers.times[order]) | run_starts(ties[order]) | run_starts(src[order])]
    order = order[src[order] != dst[order]]

    lists = np.concatenate([2 * dst[order], 2 * src[order] + 1])
    places = grouped(lists, np.arange(len(lists)))
    lists, members = lists[places], np.concatenate([src[order], dst[order]])[places]
    entries = np.tile(order, 2)[places]
    first_contact = np.zeros(len(lists) + 1, np.int64)
    first_contact[1 + np.unique(pack(lists, members), return_index=True)[1]] = 1
    return {
        "offsets": offsets_of(lists, 2 * len(keys)),
        "members": members.astype(np.int32),
        "entry_times": transfers.times[entries],
        "entry_ties": ties[entries],
        "entry_amounts": transfers.amounts[entries],
        "counterparties": first_contact.cumsum(),
    }


def link_lists(links: Links, keys: NDArray[np.uint64], scratch: Path) -> Arrays:
    """One list a key, by time. List 0 is empty, and stands for a missing key."""
    width = links.keys.shape[1]
    rows = _CHUNK // width + 1
    met = chain([np.array([NO_LINK], np.uint64)], (lot.ravel("K") for lot in chunks(links.keys, rows)))
    link_keys = joined(sort_distinct(met, np.uint64, scratch), np.uint64, scratch)
    numbers = joined((_places(lot.ravel(), link_keys) for lot in chunks(links.keys, rows)), np.int32, scratch)
    numbers = numbers.reshape(-1, width)

    timed = (
        np.rec.fromarrays([times, own, np.arange(start, start + len(own))], _TIMED_ROW)
        for start, times, own in zip(count(0, rows), chunks(links.times, rows), chunks(keys, rows))
    )
    in_order = sort_distinct(timed, _TIMED_ROW, scratch, by=("time", "key"))
    by_time = np.concatenate([piece["row"].copy() for piece in in_order])
    ranks = np.empty_like(by_time)
    ranks[by_time] = np.arange(len(ranks), dtype=np.int32)
    pairs = (
        pack(lists, rank[:, None] * width + np.arange(width))[lists > 0]
        for lists, rank in zip(chunks(numbers, rows), chunks(ranks, rows), strict=True)
    )
    with Spill(scratch, np.int64) as offsets, Spill(scratch, np.int32) as members:
        offsets.append(np.zeros(1))
        for piece in sort_distinct(pairs, np.uint64, scratch):
            lists, places = unpack(piece)
            offsets.append(len(members) + lists.searchsorted(np.arange(len(offsets), lists[-1] + 1)))
            members.append(by_time[places // width])
        offsets.append(np.array([len(members)]))
        return {
            "times": links.times,
            "links": numbers,
            "link_keys": link_keys,
            "offsets": offsets.mapped(),
            "members": members.mapped(),
        }


def _places(keys: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.int32]:
    """Where `keys` are in the sorted `known`. Searching for each, or out of order, would miss the cache."""
    met = pa.array(keys).dictionary_encode()
    distinct = met.dictionary.to_numpy()
    places = np.empty(len(distinct), np.int32)
    for some in np.array_split(distinct.argsort(), len(known) // _CHUNK + 1):
        places[some] = known.searchsorted(distinct[some])
        release(known)
    return places.take(np.asarray(met.indices))


def offsets_of(lists: NDArray[Any], count: int) -> NDArray[np.int64]:
    return np.concatenate([[0], np.bincount(lists, minlength=count).cumsum()])


def _by_time(times: NDArray[np.int64], *ties: NDArray[Any]) -> NDArray[np.int64]:
    """The order by time and then by each of `ties`. Sorting by those is slow, so only tied rows are."""
    order = np.argsort(times)
    starts = run_starts(times[order])
    tied = np.flatnonzero(~(starts & np.roll(starts, -1)))
    for places in np.split(tied, np.flatnonzero(starts[tied])[_TIED_RUNS::_TIED_RUNS]):
        rows = order[places]
        order[places] = rows[np.lexsort([column[rows] for column in (*reversed(ties), times)])]
    return order
