"""How each kind of graph keeps its lists up to date: edges, transfers and links."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import numpy as np

from ringfence.graph.accounts import RECENT, account_values
from ringfence.graph.history import evidence_time, is_fraud
from ringfence.graph.keys import NO_LINK, node_key
from ringfence.graph.lists import transfer_tie
from ringfence.graph.schema import LATEST
from ringfence.graph.timeline import latest, pick
from ringfence.graph.writes import TransferWrite
from ringfence.store import layout
from ringfence.store.pages import KEYS, KNOWN_FRAUDS, ListFormat, PagedList, history_format, prefetch_paths
from ringfence.store.records import HEAD, TOMBSTONE, Record
from ringfence.store.timelines import Query, read_timeline
from ringfence.store.views import Draft, TornReadError

Edit = tuple[PagedList, bytes]  # A list, and an entry to add to it or remove.


class Structure:
    """Open records and lists in a draft. Nothing reaches the draft's records until `flush`."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.generation, self.schema = draft, draft.generation, draft.generation.schema
        self.open: dict[int, Record] = {}
        self.stale_accounts: set[int] = set()
        self._history = history_format(self.schema)

    def record(self, key: int) -> Record | None:
        """None for a node that was never written, or is erased."""
        if key not in self.open:
            stored = self.draft[self.generation.key(layout.NODE, key)]
            if stored is None or stored == TOMBSTONE:
                return None
            self.open[key] = self.generation.records.open(stored)
        return self.open[key]

    def flush(self) -> None:
        self._refresh_accounts()
        for key, record in self.open.items():
            self.draft[self.generation.key(layout.NODE, key)] = record.encode()
        self.open.clear()

    def disconnect(self, key: int, record: Record) -> set[int]:
        """Take a node out of every list, and give the others whose records that changes.

        This alone costs as much as the node has edges.
        """
        if self.schema.kind == "graph":
            return self._disconnect_node(key, record)
        if self.schema.kind == "transfers":
            return self._disconnect_account(key)
        for paged, entry in (*self.link_edits(key, record), *self.fraud_edits(key, record)):
            paged.remove(entry)
        return set()

    # Undirected edges: the first neighbours are in the record, and the rest overflow into a list.

    def overflow_edit(self, key: int, relation: int, other: int) -> Edit:
        return self._list(KEYS, layout.overflow(relation), key), KEYS.pack(key ^ other)

    def add_neighbour(self, key: int, relation: int, other: int) -> None:
        record = self._required(key)
        head = record.heads[relation]
        at = bisect_left(head, key ^ other, key=key.__xor__)
        if head[at : at + 1] == [other]:
            return
        head.insert(at, other)
        if len(head) > HEAD:
            paged, entry = self.overflow_edit(key, relation, head.pop())
            if not paged.add(entry):
                return
        record.fields["degrees"][relation] += 1

    def _remove_neighbour(self, key: int, relation: int, other: int) -> None:
        record = self._required(key)
        head, degrees = record.heads[relation], record.fields["degrees"]
        paged, entry = self.overflow_edit(key, relation, other)
        if other in head:
            head.remove(other)
            if degrees[relation] > HEAD:
                head.append(key ^ int.from_bytes(paged.pop_first(), "little"))
        else:
            paged.remove(entry)
        degrees[relation] -= 1

    def _disconnect_node(self, key: int, record: Record) -> set[int]:
        neighbours: set[int] = set()
        for relation, head in enumerate(record.heads):
            rest = self._list(KEYS, layout.overflow(relation), key).pop_all()["member"].tolist()
            others = [*head, *(key ^ order for order in rest)]
            self.draft.prefetch(self.generation.key(layout.NODE, other) for other in others)
            prefetch_paths(self.draft, [self.overflow_edit(other, relation, key) for other in others])
            for other in others:
                self._remove_neighbour(other, relation, key)
            neighbours.update(others)
        return neighbours

    # Transfers: a record's derived values and latest counterparties are worked out again from its lists.

    def transfer_edits(self, write: TransferWrite) -> Iterator[Edit]:
        if write.src is None or write.dst is None or write.src == write.dst:
            return
        src, dst = node_key(write.src), node_key(write.dst)
        amounts = [write.amounts.get(name, np.nan) for name in self.schema.amounts]
        tie = transfer_tie(src, dst, write.fingerprint)
        for direction, (account, other) in enumerate([(dst, src), (src, dst)]):
            yield from self._side_edits(account, direction, other, (write.time, tie, other, *amounts))

    def _side_edits(self, account: int, direction: int, other: int, entry: tuple[Any, ...]) -> Iterator[Edit]:
        yield self._list(self._history, layout.TRANSFERS[direction], account), self._history.pack(*entry)
        yield self._list(KEYS, layout.COUNTERPARTIES[direction], account), KEYS.pack(other)

    def _disconnect_account(self, key: int) -> set[int]:
        edits: list[Edit] = []
        others: set[int] = set()
        for direction in range(2):
            self._list(KEYS, layout.COUNTERPARTIES[direction], key).pop_all()
            for time, tie, other, amounts in (
                self._list(self._history, layout.TRANSFERS[direction], key).pop_all().tolist()
            ):
                edits += self._side_edits(other, 1 - direction, key, (time, tie, key, *amounts))
                others.add(other)
        prefetch_paths(self.draft, edits)
        for paged, entry in edits:
            paged.remove(entry)
        self.stale_accounts |= others
        self.stale_accounts.discard(key)
        return others

    def _refresh_accounts(self) -> None:
        accounts, key = list(self.stale_accounts), self.generation.key
        if not accounts:
            return
        self.stale_accounts.clear()
        contacts = [self._list(KEYS, kind, account) for account in accounts for kind in layout.COUNTERPARTIES]
        lists = [key(kind, account) for account in accounts for kind in layout.TRANSFERS]
        self.draft.prefetch(
            [*lists, *(paged.key for paged in contacts), *(key(layout.NODE, a) for a in accounts)]
        )
        queries = [Query([], [LATEST])] * len(lists)
        timeline = read_timeline(self.draft, self._history, lists, queries, max(RECENT, HEAD))
        start, end = timeline.offsets[:-1].reshape(-1, 2), timeline.offsets[1:].reshape(-1, 2)
        counterparties = np.array(list(map(len, contacts))).reshape(-1, 2)
        values, degrees = (
            account_values(self.schema, timeline, start, end, counterparties),
            timeline.count(start, end),
        )
        members = pick(timeline.members, latest(start, end, HEAD)[0]).view(np.uint64).tolist()
        for row, account in enumerate(accounts):
            record = self._required(account)
            record.fields["values"][len(self.schema.columns) :] = values[row]
            record.fields["degrees"] = degrees[row]
            record.heads = [head[:degree] for head, degree in zip(members[row], degrees[row], strict=True)]

    # Transactions: each is an entry in the list of each of its keys, and in a second list if it is a fraud.

    def link_edits(self, key: int, record: Record) -> list[Edit]:
        fields = record.fields
        entry = self._history.pack(
            int(fields["time"]), key, *fields["values"][self.schema.amount_columns].tolist()
        )
        return self._edits_by_link(self._history, layout.LINKED, record, entry)

    def fraud_edits(self, key: int, record: Record) -> list[Edit]:
        fields = record.fields
        if self.schema.label_delay is None or not is_fraud(fields["label"]):
            return []
        known = int(evidence_time(self.schema, fields["time"], fields["first_known"][fields["label"]]))
        return self._edits_by_link(KNOWN_FRAUDS, layout.FRAUDS, record, KNOWN_FRAUDS.pack(known, key))

    def _edits_by_link(self, form: ListFormat, kind: bytes, record: Record, entry: bytes) -> list[Edit]:
        return [
            (self._list(form, kind, link), entry)
            for link in record.fields["links"].tolist()
            if link != NO_LINK
        ]

    def _list(self, form: ListFormat, kind: bytes, owner: int) -> PagedList:
        return PagedList(self.draft, form, self.generation.key(kind, owner))

    def _required(self, key: int) -> Record:
        if (record := self.record(key)) is None:
            raise TornReadError
        return record
