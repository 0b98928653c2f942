"""Sorted lists of any length, as trees of small pages, so that a hub costs little more than any node.

A page is a kind byte and fixed-width rows. A leaf's rows are entries. A branch has a row for each child:
the sort key of its first entry, its name, and the totals of all entries below it. The root is stored at the
list's key, and any other page at that key plus its name, which is a hash of its contents. So a page never
changes: a reader sees the whole list as it was, or misses a page and reads again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, partial
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from ringfence.graph.schema import Schema
from ringfence.graph.timeline import term_count, terms
from ringfence.store.views import Draft, TornReadError, View

LEAF, BRANCH = 0, 1
ROWS_PER_PAGE = 64


class ListFormat:
    """The rows of one kind of list. Entries sort by their first field or, if that is a time, first two."""

    def __init__(self, fields: list[Any], amounts: int = 0, *, pages_larger_by: int = 1) -> None:
        self.entry = np.dtype([*fields, ("amounts", "<f4", (amounts,))])
        self.sort_key = Struct("<qQ" if fields[0][0] == "time" else "<Q")
        first = fields[: self.sort_key.size // 8]
        self.branch = np.dtype([*first, ("name", "V8"), ("totals", "<i8", (term_count(amounts),))])
        self.widths = (self.entry.itemsize, self.branch.itemsize)
        self._pages_larger_by = pages_larger_by
        self._entry = Struct(f"{self.sort_key.format}{'Q' * (len(fields) - len(first))}{amounts}f")

    def pack(self, *fields: float) -> bytes:
        return self._entry.pack(*fields)

    def page_bytes(self, kind: int) -> int:
        """The most that the rows of a page take. Readers do not depend on it."""
        return self.widths[kind] * ROWS_PER_PAGE * (self._pages_larger_by if kind == LEAF else 1)

    def rows(self, page: bytes) -> NDArray[np.void]:
        return np.frombuffer(page, self.branch if page[0] == BRANCH else self.entry, offset=1)

    def totals(self, page: bytes) -> NDArray[np.int64]:
        rows = self.rows(page)
        return np.asarray((rows["totals"] if page[0] == BRANCH else terms(rows["amounts"])).sum(axis=0))

    def seek(self, page: bytes, entry: bytes) -> int:
        """The offset at which `entry` belongs in a leaf, or that of the branch row to follow for it."""
        width = self.widths[page[0]]
        offsets, wanted = range(1, len(page), width), self.sort_key.unpack_from(entry)
        key = partial(self.sort_key.unpack_from, page)
        if page[0] == LEAF:
            return 1 + width * bisect_left(offsets, wanted, key=key)
        return 1 + width * max(bisect_right(offsets, wanted, key=key) - 1, 0)

    def child(self, key: bytes, page: bytes, offset: int) -> bytes:
        """The key of the page that a branch's row names."""
        offset += self.sort_key.size
        return key + page[offset : offset + 8]


KEYS = ListFormat([("member", "<u8")], pages_larger_by=4)
_TIMED = [("time", "<i8"), ("member", "<u8")]
KNOWN_FRAUDS = ListFormat(_TIMED)


def history_format(schema: Schema) -> ListFormat:
    """A link key's transactions, or an account's transfers in one direction."""
    return _history_format(schema.kind == "transfers", len(schema.amounts))


@cache
def _history_format(transfers: bool, amounts: int) -> ListFormat:
    return ListFormat([_TIMED[0], ("tie", "<u8"), _TIMED[1]] if transfers else _TIMED, amounts)


Pages = Draft | dict[bytes, bytes | None]


def write_list(pages: Pages, form: ListFormat, key: bytes, rows: bytes, kind: int = LEAF) -> None:
    """Store a whole list from its sorted rows."""
    while len(rows) > form.page_bytes(kind):
        rows, kind = _write_level(pages, form, key, rows, kind, form.page_bytes(kind)), BRANCH
    pages[key] = bytes([kind]) + rows if rows else None


def _write_level(pages: Pages, form: ListFormat, key: bytes, rows: bytes, kind: int, size: int) -> bytes:
    """Store rows as pages of `size` bytes, and return the branch rows that name those."""
    parents = []
    for at in range(0, len(rows), size):
        page = bytes([kind]) + rows[at : at + size]
        name = xxh3_64_digest(page)
        pages[key + name] = page
        parents.append(page[1 : 1 + form.sort_key.size] + name + form.totals(page).tobytes())
    return b"".join(parents)


class PagedList:
    """One list in a draft."""

    def __init__(self, draft: Draft, form: ListFormat, key: bytes) -> None:
        self.draft, self.form, self.key = draft, form, key

    def __len__(self) -> int:
        root = self.draft[self.key]
        return 0 if root is None else int(self.form.totals(root)[0])

    def add(self, entry: bytes) -> bool:
        """False if an entry with the same sort key is there already."""
        return self._edit(entry, add=True)

    def remove(self, entry: bytes) -> bool:
        """Only the sort key of `entry` is read. False if there is none like it."""
        return self._edit(entry, add=False)

    def pop_first(self) -> bytes:
        page = self._page(self.key)
        while page[0] == BRANCH:
            page = self._page(self.form.child(self.key, page, 1))
        first = page[1 : 1 + self.form.widths[LEAF]]
        self.remove(first)
        return first

    def pop_all(self) -> NDArray[np.void]:
        pages = dict(walk(self.draft, self.form, self.key))
        self.draft.prefetch(pages)
        for key in pages:
            self.draft[key] = None
        return entries_of(self.form, list(pages.values()))

    def _edit(self, entry: bytes, *, add: bool) -> bool:
        form, key = self.form, self.key
        path = [(key, page := self.draft[key] or bytes([LEAF]), at := form.seek(page, entry))]
        while page[0] == BRANCH:
            child = form.child(key, page, at)
            path.append((child, page := self._page(child), at := form.seek(page, entry)))
        if page.startswith(entry[: form.sort_key.size], at) == add:
            return False

        new, replaced = (entry, 0) if add else (b"", form.widths[LEAF])
        for page_key, page, at in reversed(path):
            kind = page[0]
            rows = page[1:at] + new + page[at + replaced :]
            if page_key == key:
                write_list(self.draft, form, key, rows, kind)
                break
            self.draft[page_key] = None
            size = form.page_bytes(kind)
            # Histories grow at their end, so a page that overflows there stays full. Others split in half.
            if len(rows) > size and at + replaced < len(page):
                size = (size // form.widths[kind] // 2 + 1) * form.widths[kind]
            new, replaced = _write_level(self.draft, form, key, rows, kind, size), form.widths[BRANCH]
        return True

    def _page(self, key: bytes) -> bytes:
        return required(self.draft[key])


def required(value: bytes | None) -> bytes:
    """For a key that another key pointed to."""
    if value is None:
        raise TornReadError
    return value


def prefetch_paths(draft: Draft, edits: Sequence[tuple[PagedList, bytes]]) -> None:
    """Read every page that adding or removing these entries will touch, in one round trip a level."""
    frontier = [(paged, entry, paged.key) for paged, entry in edits]
    while frontier:
        draft.prefetch(key for _, _, key in frontier)
        frontier = [
            (paged, entry, paged.form.child(paged.key, page, paged.form.seek(page, entry)))
            for paged, entry, key in frontier
            if (page := draft[key]) and page[0] == BRANCH
        ]


def walk(view: View, form: ListFormat, key: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Every page of a list, with its key; the leaves come last, in order."""
    (root,) = view.get([key])
    level = {key: root} if root else {}
    while level:
        yield from level.items()
        branches = [page for page in level.values() if page[0] == BRANCH]
        keys = [
            form.child(key, page, at) for page in branches for at in range(1, len(page), form.widths[BRANCH])
        ]
        level = dict(zip(keys, map(required, view.get(keys)), strict=True)) if keys else {}


def entries_of(form: ListFormat, pages: Sequence[bytes]) -> NDArray[np.void]:
    return np.frombuffer(b"".join([page[1:] for page in pages if page[0] == LEAF]), form.entry)
