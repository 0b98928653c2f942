"""Edges, transfers and links, sorted into the ordered lists of a graph folder."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.contents import Edges, Links, Transfers
from ringfence.graph.disk import Spill, chunks, release
from ringfence.graph.keys import NO_LINK

Arrays = dict[str, NDArray[Any]]
_CHUNK = 1 << 20
_MARKS = 1 << 10  # Taken from each sorted run, to find where to cut them all.
_TIED_RUNS = 1 << 13  # Sorted at once; few enough to stay in the cache.
_LOW = np.uint64(0xFFFFFFFF)


def edge_lists(edges: Edges, keys: NDArray[np.uint64], relations: int, scratch: Path) -> Arrays:
    """Each list is ordered by the XOR of its two ends' keys, a hash of the edge's external ids.

    So a node's first k neighbours are a fair sample, and the same one in every import and store.
    """
    lengths = np.zeros(len(keys) * relations + 1, np.int64)
    with Spill(scratch, np.int32) as members:
        for pairs in _sorted_pairs(edges, relations, scratch):
            lists, others = _unpack(pairs[_starts(pairs)])
            first = lists[0]
            apart = lists // relations != others
            lists, others = lists[apart], others[apart]
            members.append(others[_grouped(lists, np.argsort(keys[lists // relations] ^ keys[others]))])
            counts = np.bincount(lists - first)
            lengths[first + 1 : first + 1 + len(counts)] = counts
        return {"offsets": lengths.cumsum(out=lengths), "members": members.mapped()}


def _sorted_pairs(edges: Edges, relations: int, scratch: Path) -> Iterator[NDArray[np.uint64]]:
    """Each edge's two (list, member) pairs, in order and some whole lists at a time: a merge sort on disk."""
    marks, columns = [np.array([~np.uint64(0)])], (edges.src, edges.dst, edges.relation)
    with Spill(scratch, np.uint64) as spill:
        for src, dst, relation in zip(*(chunks(each, _CHUNK) for each in columns), strict=True):
            ends = np.stack([src, dst]).astype(np.int64)
            run = np.sort(_pack(ends * relations + relation, ends[::-1]), axis=None)
            marks.append(run[:: max(2 * _CHUNK // _MARKS, 1)].copy())
            spill.append(run)
        pairs = spill.mapped()
    limits = np.unique(np.sort(np.concatenate(marks))[::-_MARKS] | _LOW)
    cuts = [
        2 * _CHUNK * number + np.concatenate([[0], run.searchsorted(limits, side="right")])
        for number, run in enumerate(chunks(pairs, 2 * _CHUNK))
    ]
    for starts, stops in pairwise(np.transpose(cuts)):
        merged = np.concatenate([pairs[start:stop] for start, stop in zip(starts, stops, strict=True)])
        release(pairs)
        if len(merged):
            yield np.sort(merged)


def transfer_tie(src_key: Any, dst_key: Any, fingerprint: Any) -> Any:
    """Orders the transfers of one instant, and tells a replay from a new one."""
    return src_key ^ dst_key ^ fingerprint


def transfer_lists(transfers: Transfers, keys: NDArray[np.uint64]) -> Arrays:
    """An account's list 0 is what came in and list 1 what went out, each by time."""
    src, dst = transfers.src.astype(np.int64), transfers.dst.astype(np.int64)
    ties = transfer_tie(keys[src], keys[dst], transfers.fingerprints)
    order = _by_time(transfers.times, ties, src)
    order = order[_starts(transfers.times[order]) | _starts(ties[order]) | _starts(src[order])]
    order = order[src[order] != dst[order]]

    lists = np.concatenate([2 * dst[order], 2 * src[order] + 1])
    places = _grouped(lists, np.arange(len(lists)))
    lists, members = lists[places], np.concatenate([src[order], dst[order]])[places]
    entries = np.tile(order, 2)[places]
    first_contact = np.zeros(len(lists) + 1, np.int64)
    first_contact[1 + np.unique(_pack(lists, members), return_index=True)[1]] = 1
    return {
        "offsets": offsets_of(lists, 2 * len(keys)),
        "members": members.astype(np.int32),
        "entry_times": transfers.times[entries],
        "entry_ties": ties[entries],
        "entry_amounts": transfers.amounts[entries],
        "counterparties": first_contact.cumsum(),
    }


def link_lists(links: Links, keys: NDArray[np.uint64], amounts: NDArray[np.float32]) -> Arrays:
    """One list a key, by time. List 0 is empty, and stands for a missing key."""
    met = pa.array(links.keys.ravel()).dictionary_encode()  # A search for each row would miss the cache.
    distinct = met.dictionary.to_numpy()
    link_keys = np.union1d(distinct, np.array([NO_LINK], np.uint64))
    numbers = link_keys.searchsorted(distinct).astype(np.int32)[met.indices.to_numpy()]
    numbers = numbers.reshape(links.keys.shape)
    offsets, members = linked_rows(numbers, _by_time(links.times, keys), len(link_keys))
    return {
        "times": links.times,
        "links": numbers,
        "link_keys": link_keys,
        "offsets": offsets,
        "members": members,
        "entry_times": links.times[members],
        "entry_amounts": amounts[members],
    }


def linked_rows(
    links: NDArray[np.int32], rows: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Offsets and members that put each of `rows` in the lists that it links to, in the order given."""
    lists = links[rows].ravel()
    places = _grouped(lists, np.flatnonzero(lists))
    return offsets_of(lists[places], count), rows[places // links.shape[1]].astype(np.int32)


def offsets_of(lists: NDArray[Any], count: int) -> NDArray[np.int64]:
    return np.concatenate([[0], np.bincount(lists, minlength=count).cumsum()])


def _by_time(times: NDArray[np.int64], *ties: NDArray[Any]) -> NDArray[np.int64]:
    """The order by time and then by each of `ties`. Sorting by those is slow, so only tied rows are."""
    order = np.argsort(times)
    starts = _starts(times[order])
    tied = np.flatnonzero(~(starts & np.roll(starts, -1)))
    for places in np.split(tied, np.flatnonzero(starts[tied])[_TIED_RUNS::_TIED_RUNS]):
        rows = order[places]
        order[places] = rows[np.lexsort([column[rows] for column in (*reversed(ties), times)])]
    return order


def _grouped(lists: NDArray[Any], order: NDArray[np.int64]) -> NDArray[np.int64]:
    """`order`, stably sorted by list. Sorting packed integers is much faster than a stable argsort."""
    packed = _pack(lists[order], np.arange(len(order)))
    packed.sort()
    return order.take(_unpack(packed)[1])


def _pack(high: NDArray[Any], low: NDArray[Any]) -> NDArray[np.uint64]:
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low.astype(np.uint64))


def _unpack(packed: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return (packed >> np.uint64(32)).astype(np.int64), (packed & _LOW).astype(np.int64)


def _starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where each run of equal values begins."""
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts
