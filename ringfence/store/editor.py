"""What each kind of write means. The outcome depends on which writes arrived, never on their order."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ringfence.errors import ConflictError
from ringfence.graph.keys import node_key
from ringfence.graph.schema import ALWAYS, NO_LABEL
from ringfence.graph.writes import (
    Decision,
    EdgeWrite,
    Erasure,
    LabelWrite,
    NodeWrite,
    TransactionWrite,
    TransferWrite,
    Write,
    check_fits,
    check_leaps,
    ids_of,
    label_index,
    value_rank,
)
from ringfence.store import layout
from ringfence.store.outcomes import Outcomes
from ringfence.store.pages import KEYS, PagedList, history_format, prefetch_paths
from ringfence.store.records import PRESENT, TOMBSTONE, Record, id_suffix
from ringfence.store.structure import Edit, Structure
from ringfence.store.views import Draft

MOST_LISTED = 10_000  # Of an erased node's neighbours, in the journal.


class Editor:
    """Applies writes to a draft, and gathers what the journal must keep of them.

    `clock` is the time of the newest transaction or transfer.
    """

    def __init__(self, draft: Draft, clock: int) -> None:
        self.draft, self.schema, self.clock = draft, draft.generation.schema, clock
        self.journal: list[Write] = []
        self._ignored: list[str] = []
        self._structure, self._outcomes = Structure(draft), Outcomes(draft)
        self._columns = {column.name: number for number, column in enumerate(self.schema.columns)}

    def prefetch(self, writes: Sequence[Write]) -> None:
        """Read in a few round trips what checking and applying these would read one key at a time."""
        key = self.draft.generation.key
        edits = [edit for write in writes for edit in self._likely_edits(write)]
        self.draft.prefetch(
            [
                *(key(layout.NODE, node_key(node_id)) for write in writes for node_id in ids_of(write)),
                *(key(layout.VALUE_TIMES, node_key(w.id)) for w in writes if isinstance(w, NodeWrite)),
                *(paged.key for paged, _ in edits),
                *self._outcomes.keys(w.time for w in writes if isinstance(w, TransactionWrite)),
            ]
        )
        prefetch_paths(self.draft, edits)

    def check(self, writes: Sequence[Write]) -> None:
        """Raise, before anything is changed, if any write of one request does not fit or conflicts."""
        check_leaps(writes, self.clock)
        ids: dict[int, str] = {}
        transactions: dict[str, TransactionWrite] = {}
        for write in writes:
            check_fits(write, self.schema)
            for node_id in ids_of(write):
                record = self._structure.record(key := node_key(node_id))
                if ids.setdefault(key, node_id) != node_id or (
                    record and record.suffix != id_suffix(node_id)
                ):
                    raise ConflictError(f"The id {node_id!r} has the same 64-bit hash as another. Rename it.")
            if isinstance(write, TransactionWrite):
                twin = transactions.setdefault(write.id, write)
                if twin is not write:
                    record = self.draft.generation.records.new(write.id)
                    self._fill(record, twin)
                if record and record.fields["status"] == PRESENT and self._differs(record, write):
                    raise ConflictError(f"The transaction {write.id!r} was already sent with another body.")

    def apply(self, writes: Sequence[Write]) -> list[str]:
        """Returns an id for each write that an erasure, or a newer write, overrules."""
        self._ignored = []
        for write in writes:
            if isinstance(write, LabelWrite) and write.known is None:
                write = replace(write, known=min(write.time, self.clock))
            match write:
                case NodeWrite():
                    kept = self._set_values(write)
                case EdgeWrite():
                    kept = self._add_edge(write)
                case LabelWrite():
                    kept = self._set_label(write)
                case TransferWrite():
                    kept = self._add_transfer(write)
                case TransactionWrite():
                    kept = self._add_transaction(write)
                case Erasure():
                    write, kept = self._erase(write.key), True
            if kept:
                self.journal.append(write)
            else:
                # The journal must not bring an erased node back, but the other end of its edge exists now.
                survivors = [node_id for node_id in ids_of(write) if not self._erased(node_key(node_id))]
                self.journal += [NodeWrite(node_id, {}, ALWAYS) for node_id in survivors]
                self._ignored.append(next(node_id for node_id in ids_of(write) if node_id not in survivors))
        return self._ignored

    def flush(self) -> None:
        """Make everything applied so far visible in the draft."""
        self._structure.flush()
        self._outcomes.flush()

    def decision(self, node_id: str) -> Decision | None:
        record = self._structure.record(node_key(node_id))
        decision = record and Decision(*record.fields["decision"].item())
        return decision if decision and decision.version else None

    def decide(self, decisions: dict[str, Decision]) -> None:
        """Store the first decisions of transactions applied in this draft."""
        for place, write in enumerate(self.journal):
            if isinstance(write, TransactionWrite) and write.id in decisions:
                self.journal[place] = decided = replace(write, decision=decisions[write.id])
                self._add_transaction(decided)

    def _node(self, node_id: str, *, present: bool = True) -> Record | None:
        """A node's record, made if need be. None if the node is erased."""
        key = node_key(node_id)
        record = self._structure.record(key)
        if record is None:
            if self._erased(key):
                return None
            record = self._structure.open[key] = self.draft.generation.records.new(node_id)
            if self.schema.kind == "transfers":
                self._structure.stale_accounts.add(key)
        if present:
            record.fields["status"] = PRESENT
        return record

    def _erased(self, key: int) -> bool:
        return self.draft[self.draft.generation.key(layout.NODE, key)] == TOMBSTONE

    def _set_values(self, write: NodeWrite) -> bool:
        if (record := self._node(write.id)) is None:
            return False
        if write.values:
            key = self.draft.generation.key(layout.VALUE_TIMES, node_key(write.id))
            stored, values = self.draft[key], record.fields["values"]
            times = (
                np.frombuffer(stored, "<i8").copy() if stored else np.full(len(self._columns), ALWAYS, "<i8")
            )
            overruled = False
            for name, value in write.values.items():
                if (column := self._columns.get(name)) is None:
                    continue
                new, old = value_rank(write.time, value), value_rank(times[column], values[column])
                if new > old:
                    times[column], values[column] = write.time, value
                overruled |= new < old and new[1:] != old[1:]
            self._ignored += [write.id] if overruled else []
            self.draft[key] = times.tobytes()
        return True

    def _add_edge(self, write: EdgeWrite) -> bool:
        if None in [self._node(write.src), self._node(write.dst)]:
            return False
        src, dst, relation = (
            node_key(write.src),
            node_key(write.dst),
            self.schema.relations.index(write.relation),
        )
        if src != dst:
            self._structure.add_neighbour(src, relation, dst)
            self._structure.add_neighbour(dst, relation, src)
        return True

    def _add_transfer(self, write: TransferWrite) -> bool:
        if None in [self._node(account) for account in ids_of(write)]:
            return False
        for paged, entry in self._structure.transfer_edits(write):
            if paged.add(entry):
                self._structure.stale_accounts.update(map(node_key, ids_of(write)))
                self.clock = max(self.clock, write.time)
        return True

    def _set_label(self, write: LabelWrite) -> bool:
        # As at import, a label makes an account. Any other node must arrive itself before it is scored.
        if (record := self._node(write.id, present=self.schema.kind == "transfers")) is None:
            return False
        fields, key, label = record.fields, node_key(write.id), label_index(write.label, self.schema)
        linked = self.schema.kind == "transactions" and fields["status"] == PRESENT
        for paged, entry in self._structure.fraud_edits(key, record) if linked else ():
            paged.remove(entry)
        if (write.time, label) > (record.label_time, fields["label"]):
            if linked:
                self._outcomes.relabel(fields, label)
            record.label_time, fields["label"] = write.time, label
        elif label != fields["label"]:
            self._ignored.append(write.id)
        # Reporting a fraud again must not make it look new, nor hide it from the transactions in between.
        if self.schema.kind == "transactions" and label != NO_LABEL and write.known is not None:
            fields["first_known"][label] = min(fields["first_known"][label], write.known)
        for paged, entry in self._structure.fraud_edits(key, record) if linked else ():
            paged.add(entry)
        return True

    def _add_transaction(self, write: TransactionWrite) -> bool:
        """A transaction that is there already keeps its body, and gains only a first decision."""
        if (record := self._node(write.id, present=False)) is None:
            return False
        if record.fields["status"] != PRESENT:
            self._fill(record, write)
            key = node_key(write.id)
            for paged, entry in (
                *self._structure.link_edits(key, record),
                *self._structure.fraud_edits(key, record),
            ):
                paged.add(entry)
            self.clock = max(self.clock, write.time)
        if write.decision and not record.fields["decision"]["version"]:
            record.fields["decision"] = write.decision.as_fields()
            self._outcomes.add(record.fields)
        return True

    def _fill(self, record: Record, write: TransactionWrite) -> None:
        fields = record.fields
        fields["status"], fields["time"] = PRESENT, write.time
        fields["values"], fields["links"] = write.values_in(self.schema), write.links_in(self.schema)
        if (label := label_index(write.label, self.schema)) != NO_LABEL:
            fields["first_known"][label] = ALWAYS
        if record.label_time == ALWAYS:
            fields["label"] = label

    def _differs(self, record: Record, write: TransactionWrite) -> bool:
        sent = self.draft.generation.records.new(write.id)
        self._fill(sent, write)
        old, new = record.fields, sent.fields
        relabelled = record.label_time == ALWAYS and new["label"] not in (NO_LABEL, old["label"])
        body = ("time", "links", "values")
        return relabelled or not all(np.array_equal(old[name], new[name], equal_nan=True) for name in body)

    def _erase(self, key: int) -> Erasure:
        record, neighbours = self._structure.record(key), set[int]()
        if record and record.fields["status"] == PRESENT:
            neighbours = self._structure.disconnect(key, record)
            if self.schema.kind == "transactions":
                self._outcomes.remove(record.fields)
        self._structure.open.pop(key, None)
        self.draft[self.draft.generation.key(layout.NODE, key)] = TOMBSTONE
        if self.draft[times := self.draft.generation.key(layout.VALUE_TIMES, key)]:
            self.draft[times] = None
        return Erasure(key, sorted(neighbours) if len(neighbours) <= MOST_LISTED else None)

    def _likely_edits(self, write: Write) -> Iterator[Edit]:
        if isinstance(write, TransactionWrite):
            form = history_format(self.schema)
            place = form.sort_key.pack(write.time, node_key(write.id))
            for link in write.links.values():
                yield PagedList(self.draft, form, self.draft.generation.key(layout.LINKED, link)), place
        elif isinstance(write, TransferWrite) and self.schema.kind == "transfers":
            yield from self._structure.transfer_edits(write)
        elif isinstance(write, EdgeWrite) and write.relation in self.schema.relations:
            src, dst = node_key(write.src), node_key(write.dst)
            relation = self.schema.relations.index(write.relation)
            yield from (self._structure.overflow_edit(a, relation, b) for a, b in [(src, dst), (dst, src)])


def remember_erased(draft: Draft, keys: Sequence[int]) -> None:
    """Add to the list of tombstones that no generation owns."""
    for key in keys:
        PagedList(draft, KEYS, layout.ERASED).add(KEYS.pack(key))
