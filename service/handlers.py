"""What each route does. A handler's docstring is its entry in the OpenAPI schema."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from time import monotonic, time_ns
from typing import Any, TypeVar

from msgspec import to_builtins

from model_registry.registry import Registry
from ringfence.errors import InputError, NotPublishedError, RingfenceError
from ringfence.graph.keys import node_key
from ringfence.graph.writes import Erasure
from ringfence.store.cache import RecordCache
from ringfence.store.store import Store
from ringfence.tables.cells import CellError, as_id
from service.batching import Batcher, Limits
from service.cache import ScoreCache
from service.champion import Challenger, Champion
from service.filling import Filler
from service.gauges import render
from service.messages import (
    Drift,
    EdgesRequest,
    LabelsRequest,
    ModelInfo,
    NodesRequest,
    ScoreRequest,
    Scores,
    Status,
    TransactionsRequest,
    Written,
)
from service.metrics import Metrics
from service.monitor import Monitor
from service.reading import Reader
from service.reports import Report, Reporter
from service.settings import ServiceSettings
from service.writing import Change, Writer

T = TypeVar("T")
R = TypeVar("R")

# Each kind of work has a lane, a queue and thread of its own, so that slow kinds never hold up quick ones.
# A request with more ids than this, or than a lane's batch, goes to the slower lane beside it.
MOST_QUICK_IDS = 512
SCORE = Limits(batch=2_048, waiting=20_000, backlog=512)
SCORE_BULK = Limits(batch=1, waiting=100_000)
EXPLAIN = Limits(batch=32, waiting=1_000)
EXPLAIN_BULK = Limits(batch=1, waiting=10_000)
WRITE = Limits(batch=1_000, waiting=50_000)
REHEARSE = Limits(batch=32, waiting=2_000)
REHEARSE_BULK = Limits(batch=1, waiting=20_000)
PROBE = Limits(batch=1_000, waiting=1_000)
REPORT_SECONDS = 2  # Less than a scrape's timeout, so that a silent store costs only its own gauges.


class Handlers:
    def __init__(self, settings: ServiceSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._scrape: asyncio.Future[Report] | None = None
        self._scrape_due = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Load the champion and start the lanes. Handlers work only inside this."""
        with ExitStack() as stack:

            def lane(
                name: str, run: Callable[[list[T]], Sequence[R | Exception]], limits: Limits
            ) -> Batcher[T, R]:
                return stack.enter_context(
                    closing(Batcher(name, self._metrics.count_batches(name, run), limits))
                )

            settings, metrics, registry = self._settings, self._metrics, Registry(self._settings)
            self._store = store = stack.enter_context(Store(settings.store_url))
            self._champion = champion = Champion(registry, store, metrics)
            challenger = Challenger(registry, store, metrics)
            champion.refresh()
            for follower in (champion, challenger):
                stack.enter_context(closing(follower)).start()
            monitor = Monitor(settings, store, champion, challenger, metrics)
            stack.enter_context(monitor.running())
            reader = partial(Reader, store, champion, monitor)
            if settings.cache:
                records = RecordCache(store.backend, settings.cache_mb << 20)
                stack.enter_context(Filler(store, records, metrics.fills.inc).running())
                reader = partial(reader, records=records, scores=ScoreCache(records.follower))
            explain, rehearse = (
                reader(explain=True, scores=None),
                Writer(store, champion, monitor, commit=False),
            )
            self._score = lane("score", reader(), SCORE)
            self._score_bulk = lane("score_bulk", reader(), SCORE_BULK)
            self._explain = lane("explain", explain, EXPLAIN)
            self._explain_bulk = lane("explain_bulk", explain, EXPLAIN_BULK)
            self._write: Batcher[Change, Any] = lane("write", Writer(store, champion, monitor), WRITE)
            self._rehearse: Batcher[Change, Any] = lane("rehearse", rehearse, REHEARSE)
            self._rehearse_bulk: Batcher[Change, Any] = lane("rehearse_bulk", rehearse, REHEARSE_BULK)
            self._probe: Batcher[None, ModelInfo] = lane("probe", self._describe, PROBE)
            self._report: Batcher[None, Report] = lane("report", Reporter(settings, store, champion), PROBE)
            yield

    async def score(self, request: ScoreRequest) -> Scores:
        """Score nodes of the published graph.

        There is one entry for each id, in order. An unknown id has a null score and an `error`, and the
        others are still scored. With `explain`, each entry lists what moved its score most.
        """
        ids = list(map(str, request.node_ids))
        if request.explain:
            lane = self._explain if len(ids) <= EXPLAIN.batch else self._explain_bulk
        else:
            lane = self._score if len(ids) <= MOST_QUICK_IDS else self._score_bulk
        return await lane.submit(ids, len(ids))

    async def transactions(self, request: TransactionsRequest) -> Scores:
        """Store transactions or transfers, and score them or the accounts that they touch.

        A transaction sent again gets its first decision back; its id with other contents gets 409.
        """
        rows, lane = request.transactions, self._write
        if not request.write:
            lane = self._rehearse if len(rows) <= REHEARSE.batch else self._rehearse_bulk
        scores: Scores = await lane.submit(Change(lambda reader: reader.transactions(rows), True), len(rows))
        return scores

    async def nodes(self, request: NodesRequest) -> Written:
        """Add nodes, or set their features. The write with the latest time wins."""
        rows, now = request.nodes, time_ns() // 1000
        return await self._commit(Change(lambda reader: reader.nodes(to_builtins(rows), now)), len(rows))

    async def edges(self, request: EdgesRequest) -> Written:
        """Add edges, and any of their ends that is new."""
        rows = request.edges
        return await self._commit(Change(lambda reader: reader.edges(to_builtins(rows))), len(rows))

    async def labels(self, request: LabelsRequest) -> Written:
        """Set, correct or withdraw labels. The one with the latest time wins."""
        rows, now = request.labels, time_ns() // 1000
        return await self._commit(Change(lambda reader: reader.labels(to_builtins(rows), now)), len(rows))

    async def erase(self, node_id: str) -> Written:
        """Erase a node and its edges for good.

        Later writes to the id are dropped, also if it is not yet in the graph. The id may hold slashes.
        """
        try:
            text = as_id(node_id)
        except CellError as error:
            raise InputError(f"The id {error}.") from None
        if text is None:
            raise InputError("The id is blank.")
        return await self._commit(Change(lambda _: [Erasure(node_key(text))]), 1)

    async def model(self) -> ModelInfo:
        """Describe the model that is serving, and the published graph."""
        return await self._probe.submit(None)

    async def drift(self) -> Drift:
        """Compare recent traffic with the model's reference, and its decisions with their labels.

        The figures cover all replicas, and are a few seconds behind.
        """
        self._champion.get()
        if (drift := (await self._report.submit(None)).drift) is None:
            raise NotPublishedError("The store holds no graph. Run `ringfence publish GRAPH`.")
        return drift

    async def metrics(self) -> bytes:
        """Prometheus metrics: counts summed over the workers, and gauges that all replicas share."""
        report = None
        with suppress(RingfenceError, TimeoutError):
            if self._scrape is None or self._scrape.done():
                self._scrape, self._scrape_due = self._report.submit(None), monotonic() + REPORT_SECONDS
                # Taking the error spares a log line about it, once no scrape is waiting any more.
                self._scrape.add_done_callback(asyncio.Future.exception)
            # Scrapes share one read and its deadline, so a silent store delays only the first.
            report = await asyncio.wait_for(asyncio.shield(self._scrape), self._scrape_due - monotonic())
        return self._metrics.render() + render(report)

    async def healthz(self) -> Status:
        """Answer as long as the process does, whatever the state of the store and of MLflow."""
        return Status("alive")

    async def readyz(self) -> Status:
        """Answer 200 if a model is loaded, the store answers and the model fits its graph."""
        await self._probe.submit(None)
        return Status("ready")

    async def _commit(self, change: Change, rows: int) -> Written:
        written: Written = await self._write.submit(change, rows)
        return written

    def _describe(self, askers: list[None]) -> list[ModelInfo]:
        version, model = self._champion.get()
        generation = self._store.generation()
        self._store.check(model.needs)
        info = ModelInfo(
            model_version=str(version),
            kind=model.kind,
            classes=model.classes,
            threshold=model.threshold,
            columns=tuple(column.name for column in model.needs.columns),
            relations=model.needs.relations,
            fanouts=model.needs.fanouts,
            graph_kind=generation.schema.kind,
            graph_id=generation.graph_id,
            generation=generation.name,
        )
        return [info] * len(askers)
