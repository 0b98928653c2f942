"""One cycle of `ringfence retrain`, and the schedule that repeats it.

Each step leaves a state from which the next cycle can go on, so the process may be killed at any point.
"""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from model_registry.promotion import RefusedError, promote
from model_registry.registry import Registry
from ringfence.errors import ConflictError, InputError, RingfenceError, StoreError
from ringfence.graph.folder import Graph
from ringfence.scratch import scratch_in
from ringfence.settings import Settings
from ringfence.store.archive import snapshot_of
from ringfence.store.export import export
from ringfence.store.lease import alone
from ringfence.store.publish import publish
from ringfence.store.retrains import Outcome, Retrain, last_retrain, record_retrain
from ringfence.store.store import Store
from training.config import TrainConfig
from training.device import choose_device
from training.run import train
from training.withholding import withhold

LEASE = b"rf:lease:retrain"
LEASE_SECONDS = 15.0
RETRY_SECONDS = 300.0  # After a failed cycle, unless the schedule comes round sooner.
_BUSY = "Another retrain is running on this store."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cycle:
    outcome: Outcome
    message: str
    version: int | None = None  # The one that it trained.
    judged: str | None = None  # The id of the graph that it was trained and judged on.


def retrain(settings: Settings | None = None, *, ranks: int = 1, device: str = "auto") -> Cycle:
    """Export and publish the live graph, train on it with the champion's settings, and gate the result.

    The outcome goes to the store, for the service to report. A cycle that fails also raises its error.
    """
    settings, started = settings or Settings(), time.time()
    with Store(settings.store_url) as store, ExitStack() as stack:
        try:
            stack.enter_context(alone(store.backend, LEASE, LEASE_SECONDS, _BUSY))
        except ConflictError as error:
            return Cycle("skipped", str(error))
        last = last_retrain(store.backend)
        succeeded, judged = (last.succeeded, last.judged) if last else (None, None)
        outcome: Outcome = "failed"
        try:
            cycle = _cycle(
                store, settings, stack.enter_context(scratch_in(settings.home)), judged, ranks, device
            )
            outcome, succeeded, judged = cycle.outcome, time.time(), cycle.judged or judged
            return cycle
        finally:
            ended = Retrain(
                outcome=outcome, seconds=time.time() - started, succeeded=succeeded, judged=judged
            )
            with suppress(StoreError):  # At worst, the next cycle trains on the same graph again.
                record_retrain(store.backend, ended)


def retrain_every(
    seconds: float, settings: Settings | None = None, *, ranks: int = 1, device: str = "auto"
) -> NoReturn:
    """Start a cycle now and then every `seconds`, and log each outcome. No failure ends the schedule."""
    if seconds < 1:
        raise InputError("--every must be at least 1s.")
    choose_device(device)
    while True:
        due = time.monotonic() + seconds
        try:
            cycle = retrain(settings, ranks=ranks, device=device)
            logger.info(cycle.message, extra={"outcome": cycle.outcome, "model_version": cycle.version})
        except Exception as error:
            unforeseen = not isinstance(error, RingfenceError)
            logger.error("Retraining failed: %s", error, exc_info=unforeseen, extra={"outcome": "failed"})
            due = min(due, time.monotonic() + RETRY_SECONDS)
        time.sleep(max(due - time.monotonic(), 0))


def _cycle(
    store: Store, settings: Settings, scratch: Path, judged: str | None, ranks: int, device: str
) -> Cycle:
    registry = Registry(settings)
    number, champion = registry.load()
    graph = _refresh(store, settings.home, scratch / "graph")
    if graph.id in (champion.lineage.graph_id, judged):
        return Cycle(
            "skipped", f"Nothing is new since the last training. Version {number} stays the champion."
        )
    config, split = TrainConfig.from_dict(champion.lineage.settings), withhold(graph, champion)
    ranks = ranks if champion.needs.sampled else 1  # A model of the whole graph cannot be shared out.
    version = train(graph, config, split=split, device=device, registry=registry, ranks=ranks).version
    try:
        verdict = promote(version, graph=graph, settings=settings).verdict
    except RefusedError as error:
        return Cycle("refused", str(error), version, graph.id)
    return Cycle("promoted", f"Version {version} is the champion. {verdict.reason}", version, graph.id)


def _refresh(store: Store, home: Path, out: Path) -> Graph:
    """The live graph, which is published so that the journal can be trimmed.

    It is done before training, or a graph that someone published meanwhile would be replaced by an older.
    """
    generation = store.generation()
    graph, published = export(store, out), Graph(snapshot_of(generation))
    if graph.files == published.files:
        return published
    publish(graph, store, home=home, replaces=generation.name)
    return graph
