"""Edges, transfers and links, sorted into the ordered lists of a graph folder."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.contents import Edges, Links, Transfers
from ringfence.graph.disk import Spill, chunks, joined, joined_by_name, release
from ringfence.graph.keys import NO_LINK
from ringfence.graph.sorting import LOW, first_places, grouped, pack, sort_distinct, unpack

Arrays = dict[str, NDArray[Any]]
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


def transfer_lists(transfers: Transfers, keys: NDArray[np.uint64], scratch: Path) -> Arrays:
    """An account's list 0 is what came in and list 1 what went out, each by time, tie and sender."""
    shared = [("time", np.int64), ("tie", np.uint64), ("amounts", np.float32, transfers.amounts.shape[1:])]
    transfer = np.dtype([("src", np.int32), ("dst", np.int32), *shared])
    entry = np.dtype([("place", np.uint64), ("member", np.int32), *shared])
    in_order = sort_distinct(_records(transfers, keys, transfer), transfer, scratch, ("time", "tie", "src"))
    entries = sort_distinct(_entries(in_order, entry), entry, scratch, ("place",))
    return joined_by_name(_transfer_arrays(entries, entry, len(keys)), scratch)


def _records(transfers: Transfers, keys: NDArray[np.uint64], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """The transfers between different accounts."""
    columns = (transfers.src, transfers.dst, transfers.times, transfers.fingerprints, transfers.amounts)
    pieces = (chunks(each, _CHUNK // 4 + 1) for each in columns)
    for src, dst, times, fingerprints, amounts in zip(*pieces, strict=True):
        ties = transfer_tie(keys[src], keys[dst], fingerprints)
        yield np.rec.fromarrays([src, dst, times, ties, amounts], dtype).compress(src != dst)


def _entries(in_order: Iterable[NDArray[Any]], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """Each transfer in its two lists. A `place` is the list, and then the transfer's rank."""
    done = 0
    for piece in in_order:
        ranks = np.arange(done, done := done + len(piece))
        shared = piece["time"], piece["tie"], piece["amounts"]
        yield np.rec.fromarrays([pack(2 * piece["dst"], ranks), piece["src"], *shared], dtype)
        yield np.rec.fromarrays([pack(2 * piece["src"] + 1, ranks), piece["dst"], *shared], dtype)


def _transfer_arrays(
    entries: Iterable[NDArray[Any]], dtype: np.dtype[Any], accounts: int
) -> Iterator[Arrays]:
    """A folder's arrays, piece by piece. `counterparties` counts the entries that are a first contact."""
    lengths, contacts = np.zeros(2 * accounts + 1, np.int64), 0
    last_list = np.full(accounts, -1, np.int32)  # That each account was in, for lists that span pieces.
    yield {"counterparties": lengths[:1]}
    for piece in chain([np.empty(0, dtype)], entries):
        lists, members = unpack(piece["place"])[0], piece["member"]
        new = np.zeros(len(piece), np.bool_)
        new[first_places(pack(lists, members))] = True
        new &= last_list[members] != lists
        np.maximum.at(last_list, members, lists.astype(np.int32))
        np.add.at(lengths, lists + 1, 1)
        yield {
            "members": members,
            "entry_times": piece["time"],
            "entry_ties": piece["tie"],
            "entry_amounts": piece["amounts"],
            "counterparties": contacts + new.cumsum(),
        }
        contacts += int(new.sum())
    yield {"offsets": lengths.cumsum(out=lengths)}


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
