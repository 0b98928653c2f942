"""What the retrainer leaves in the store for the service to report, and for its own next cycle."""

from typing import Literal

from msgspec import Struct

from ringfence.store.backend import Backend
from ringfence.store.notes import Notes

Outcome = Literal["promoted", "refused", "skipped", "failed"]

_NOTE = "retrain"


class Retrain(Struct, frozen=True, kw_only=True):
    """The last cycle that ended. Times are seconds since 1970."""

    outcome: Outcome
    seconds: float
    succeeded: float | None  # When the last cycle that did not fail ended.
    judged: str | None  # The id of the last graph on which a candidate got its verdict.


def last_retrain(backend: Backend) -> Retrain | None:
    return Notes(backend, Retrain).read([_NOTE])[0]


def record_retrain(backend: Backend, retrain: Retrain) -> None:
    Notes(backend, Retrain).update(_NOTE, lambda _: retrain)
