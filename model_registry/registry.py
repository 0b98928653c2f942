"""Registers, lists, loads and promotes model versions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from mlflow.entities import RunData
from mlflow.entities.model_registry import RegisteredModel

from model_registry.connection import Connection
from model_registry.runs import MISSING, PRESENT, experiment_id, log_values, unless
from ringfence.errors import MismatchError, NotPublishedError, RegistryError
from ringfence.settings import Settings
from ringfence.store.crowning import crowning
from ringfence.store.store import Store

if TYPE_CHECKING:  # Only what handles a model imports torch, so that listing versions is quick.
    from ringfence.models.model import Model

NAME = "ringfence"  # Of the experiment and of the registered model.
CHAMPION, CHALLENGER = "champion", "challenger"
GATE = "gate"  # A version's tag: its latest verdict.
_PYFUNC = "model"  # The pyfunc's path among a run's artifacts.
_HISTORY = "ringfence.champions"  # A tag: the versions that `rollback` steps back through, oldest first.
_HISTORY_LENGTH = 100


@dataclass(frozen=True, kw_only=True)
class Version:
    """One registered model, with the parameters and last metrics of the run that made it."""

    number: int
    kind: str
    created: datetime
    aliases: tuple[str, ...]
    gate: str  # Its latest verdict, if it has had one.
    params: dict[str, str]
    metrics: dict[str, float]


class Registry:
    """Every method raises `RegistryError`, within seconds, if MLflow cannot be reached."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings()
        self._mlflow = Connection(self._settings)

    def register(
        self,
        model: "Model",
        *,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float] | None = None,
        curves: Mapping[str, Sequence[tuple[int, float]]] | None = None,
        artifacts: Sequence[Path] = (),
    ) -> int:
        """Log a run and register its model. The version, which is returned, appears only once it is whole."""
        from model_registry.pyfunc import save_pyfunc

        with TemporaryDirectory() as scratch, self._mlflow.client() as client:
            pyfunc = save_pyfunc(model, Path(scratch))
            run = client.create_run(experiment_id(self._mlflow, NAME)).info
            log_values(client, run.run_id, params, metrics, curves)
            files = self._mlflow.artifacts(run.run_id)
            files.log_artifacts(str(pyfunc), _PYFUNC)
            for file in artifacts:
                files.log_artifact(str(file))
            client.set_terminated(run.run_id)
            unless(PRESENT, lambda: client.create_registered_model(NAME))
            source = f"{self._mlflow.artifact_uri(run.run_id)}/{_PYFUNC}"
            return int(client.create_model_version(NAME, source, run.run_id, {"kind": model.kind}).version)

    def versions(self) -> list[Version]:
        """All of them, oldest first."""
        aliases = self.aliases()
        with self._mlflow.client() as client:
            entries = sorted(client.search_model_versions(f"name='{NAME}'"), key=lambda v: int(v.version))
            runs = [client.get_run(entry.run_id).data if entry.run_id else RunData() for entry in entries]
        return [
            Version(
                number=int(entry.version),
                kind=entry.tags.get("kind", ""),
                created=datetime.fromtimestamp(entry.creation_timestamp / 1000, UTC),
                aliases=tuple(name for name, number in aliases.items() if number == int(entry.version)),
                gate=entry.tags.get(GATE, "") + ", forced" * (entry.tags.get(f"{GATE}.forced") == "true"),
                params=run.params,
                metrics=run.metrics,
            )
            for entry, run in zip(entries, runs, strict=True)
        ]

    def aliases(self) -> dict[str, int]:
        """The version that each alias names. One request, so cheap enough to poll."""
        entry = self._entry()
        return {name: int(number) for name, number in entry.aliases.items()} if entry else {}

    def load(self, version: int | None = None) -> tuple[int, "Model"]:
        """A version, by default the champion. Only its data files are read: the pyfunc's code is not run."""
        from model_registry.pyfunc import MODEL_FILES
        from ringfence.models.model import Model

        version = self.champion() if version is None else version
        with TemporaryDirectory() as scratch:
            with self._mlflow.client() as client:
                entry = unless(MISSING, lambda: client.get_model_version(NAME, str(version)))
                if entry is None or not entry.run_id:
                    raise RegistryError(
                        f"`ringfence train` made no version {version}. See `ringfence models`."
                    )
                files = self._mlflow.artifacts(entry.run_id).download_artifacts(
                    f"{_PYFUNC}/{MODEL_FILES}", scratch
                )
            try:
                return version, Model.load(Path(files))
            except Exception as error:  # Each library that reads a damaged file has errors of its own.
                raise RegistryError(f"Version {version} does not load: {error}") from error

    def promote(self, version: int | None = None) -> int:
        """Make a version, by default the newest, the champion, if it loads and fits the published graph.

        It is not compared with the champion: `model_registry.promotion.promote` does that first.
        """
        version = self.newest() if version is None else version
        history = self._history()
        return self._crown(history if history[-1:] == [version] else [*history, version])

    def rollback(self) -> int:
        """Undo the last promotion, with the same checks, and return the version that is champion again."""
        history = self._history()
        if len(history) < 2:
            raise RegistryError("There is no earlier champion to go back to.")
        return self._crown(history[:-1])

    def shadow(self, version: int | None = None) -> int:
        """Make a version, by default the newest, the challenger, with the same checks."""
        version, model = self.load(self.newest() if version is None else version)
        if model.needs.snapshot:
            raise MismatchError(
                f"Version {version} scores the snapshot, and not live traffic, so it cannot shadow."
            )
        self.check_fits(model)
        with self._mlflow.client() as client:
            client.set_registered_model_alias(NAME, CHALLENGER, str(version))
        return version

    def stop_shadowing(self) -> None:
        if CHALLENGER in self.aliases():
            with self._mlflow.client() as client:
                client.delete_registered_model_alias(NAME, CHALLENGER)

    def check_fits(self, model: "Model") -> None:
        """Raise `MismatchError` if a graph is published that cannot serve the model."""
        with Store(self._settings.store_url) as store, suppress(NotPublishedError):
            store.generation().select(model.needs)

    def tag(self, version: int, tags: Mapping[str, str]) -> None:
        with self._mlflow.client() as client:
            for name, text in tags.items():
                client.set_model_version_tag(NAME, str(version), name, text)

    def _crown(self, history: list[int]) -> int:
        version, model = self.load(history[-1])
        with (
            Store(self._settings.store_url) as store,
            crowning(store, model.needs),
            self._mlflow.client() as client,
        ):
            client.set_registered_model_alias(NAME, CHAMPION, str(version))
            client.set_registered_model_tag(NAME, _HISTORY, " ".join(map(str, history[-_HISTORY_LENGTH:])))
        return version

    def _history(self) -> list[int]:
        entry = self._entry()
        if entry is None:
            return []
        history = [int(number) for number in entry.tags.get(_HISTORY, "").split()]
        champion = entry.aliases.get(CHAMPION)
        # They differ once the alias has been moved by other means, such as MLflow's own UI.
        return history if champion is None or history[-1:] == [int(champion)] else [*history, int(champion)]

    def champion(self) -> int:
        if (version := self.aliases().get(CHAMPION)) is None:
            raise RegistryError("No model is the champion. Run `ringfence train`, then `ringfence promote`.")
        return version

    def newest(self) -> int:
        with self._mlflow.client() as client:
            newest = client.search_model_versions(f"name='{NAME}'", 1, ["version_number DESC"])
        if not newest:
            raise RegistryError("No model is registered. Run `ringfence train` first.")
        return int(newest[0].version)

    def _entry(self) -> RegisteredModel | None:
        with self._mlflow.client() as client:
            return unless(MISSING, lambda: client.get_registered_model(NAME))
