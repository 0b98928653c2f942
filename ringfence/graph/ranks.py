"""The processes of a distributed job, and what they say to each other.

Every method is collective: all ranks call it, in the same order. Only arrays travel, never pickles.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import distributed

Columns = tuple[NDArray[Any], ...]  # Arrays of one length.


@dataclass(frozen=True)
class Ranks:
    """This process is `rank` of `count`, in torch's default process group."""

    rank: int
    count: int

    def ask(
        self, owners: NDArray[np.integer], answer: Callable[..., Columns], *questions: NDArray[Any]
    ) -> Columns:
        """`answer(*questions)`, with each row answered on the rank that `owners` names.

        It takes three `all_to_all`s: the counts, the questions and the answers. A rank that is asked nothing
        answers a row of zeros, to learn the answers' shapes.
        """
        order, sent = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=self.count)
        one_each = np.ones(self.count, np.int64)
        received = _exchange(sent, one_each, one_each)
        asked = _exchange(_records(questions).take(order), sent, received)
        answers = _records(answer(*_columns(asked if len(asked) else np.zeros(1, asked.dtype))))
        return _columns(_exchange(answers[: len(asked)], received, sent).take(np.argsort(order)))

    def gather(self, array: NDArray[Any]) -> NDArray[Any]:
        """Every rank's array, stacked in order of rank. They must have the same shape."""
        if self.count == 1:
            return array[None]
        gathered = np.empty((self.count, *array.shape), array.dtype)
        distributed.all_gather(list(_bytes(gathered).view(self.count, -1)), _bytes(array))
        return gathered

    def broadcast(self, message: bytes, sender: int = 0) -> bytes:
        """The sender's message; those of the other ranks are ignored."""
        if self.count == 1:
            return message
        length = self.gather(np.array([len(message)]))[sender, 0]
        buffer = np.frombuffer(bytearray(message if self.rank == sender else int(length)), np.uint8)
        distributed.broadcast(_bytes(buffer), sender)
        return buffer.tobytes()


ALONE = Ranks(0, 1)


def _exchange(rows: NDArray[Any], sent: NDArray[np.int64], received: NDArray[np.int64]) -> NDArray[Any]:
    """Send `sent[i]` of the rows to rank i, in order, and return what came."""
    arrived, size = np.empty(received.sum(), rows.dtype), rows.itemsize
    distributed.all_to_all_single(_bytes(arrived), _bytes(rows), list(received * size), list(sent * size))
    return arrived


def _bytes(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def _records(columns: Columns) -> NDArray[np.void]:
    """Side by side, so that they travel in one message."""
    fields = [(str(number), column.dtype, column.shape[1:]) for number, column in enumerate(columns)]
    records = np.empty(len(columns[0]), fields)
    for number, column in enumerate(columns):
        records[str(number)] = column
    return records


def _columns(records: NDArray[np.void]) -> Columns:
    return tuple(records[name].copy() for name in records.dtype.names or ())
