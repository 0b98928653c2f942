"""The whole of `ringfence promote`: judge a version, record the verdict in MLflow, and act on it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from model_registry.gates import Verdict, judge
from model_registry.registry import CHAMPION, GATE, Registry
from ringfence.errors import ConflictError, InputError, MismatchError, NotPublishedError, RingfenceError
from ringfence.graph.folder import Graph
from ringfence.models.model import Model
from ringfence.scratch import scratch_in
from ringfence.settings import Settings
from ringfence.store.export import export
from ringfence.store.store import Store


class RefusedError(RingfenceError):
    """The gates refused a version."""

    def __init__(self, version: int, verdict: Verdict) -> None:
        super().__init__(f"Version {version} is not promoted ({verdict.result}). {verdict.reason}")
        self.verdict = verdict


@dataclass(frozen=True)
class Promotion:
    version: int
    verdict: Verdict  # Other than a pass only if it was forced.


def promote(
    version: int | None = None,
    *,
    graph: Graph | None = None,
    force: bool = False,
    settings: Settings | None = None,
) -> Promotion:
    """Make a version, by default the newest, the champion, or raise `RefusedError`.

    It is judged on `graph`; by default, on the published one with its live labels. `force` overrides the
    comparison with the champion, but a model must always load and fit the published graph.
    """
    settings = settings or Settings()
    registry = Registry(settings)
    version, candidate = registry.load(registry.newest() if version is None else version)
    champion = registry.aliases().get(CHAMPION)
    if champion == version:
        # Promoting again gives a snapshot model its scores, which moving the alias by hand does not.
        return Promotion(registry.promote(version), Verdict("pass", "It already was."))

    try:
        registry.check_fits(candidate)
        verdict = _verdict(registry, candidate, champion, graph, settings)
    except MismatchError as error:
        verdict, force = Verdict("fail", str(error)), False
    except RingfenceError as error:
        if not force:
            raise
        verdict = Verdict("too few labels", f"It could not be compared with the champion: {error}")

    details = {
        "reason": verdict.reason,
        "figures": json.dumps(verdict.figures),
        "champion": str(champion or "none"),
        "forced": json.dumps(force),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    registry.tag(version, {GATE: verdict.result} | {f"{GATE}.{name}": text for name, text in details.items()})
    if verdict.result != "pass" and not force:
        raise RefusedError(version, verdict)
    if registry.aliases().get(CHAMPION) != champion:
        raise ConflictError(f"The champion changed while version {version} was judged. Run it again.")
    return Promotion(registry.promote(version), verdict)


def _verdict(
    registry: Registry, candidate: Model, champion: int | None, graph: Graph | None, settings: Settings
) -> Verdict:
    if champion is None:
        return Verdict("pass", "It is the first, so there is nothing to compare it with.")
    _, incumbent = registry.load(champion)
    if graph is not None:
        return judge(candidate, incumbent, graph)
    with scratch_in(settings.home) as scratch, Store(settings.store_url) as store:
        try:
            live = export(store, scratch / "graph")
        except (NotPublishedError, InputError) as error:
            unpublished = isinstance(error, NotPublishedError)
            cause = "nothing is published." if unpublished else f"it cannot be read here. {error}"
            advice = "Run `ringfence publish GRAPH` first, or `ringfence promote --graph GRAPH`."
            return Verdict("too few labels", f"The gates read the published graph, and {cause} {advice}")
        return judge(candidate, incumbent, live)
