"""Logs comparisons to MLflow: a run for each, with a child run for every fit. They register no model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from model_registry.connection import Connection
from model_registry.runs import experiment_id, log_values
from ringfence.settings import Settings

EXPERIMENT = "ringfence-comparisons"


@dataclass(frozen=True)
class Entry:
    """The open run of one comparison."""

    mlflow: Connection
    experiment: str
    run: str

    def add_fit(self, name: str, params: Mapping[str, object], metrics: Mapping[str, float]) -> None:
        with self.mlflow.client() as client:
            child = client.create_run(self.experiment, tags={MLFLOW_PARENT_RUN_ID: self.run}, run_name=name)
            log_values(client, child.info.run_id, params, metrics)
            client.set_terminated(child.info.run_id)

    def attach(self, files: Sequence[Path]) -> None:
        with self.mlflow.client():
            for file in files:
                self.mlflow.artifacts(self.run).log_artifact(str(file))


class ComparisonLog:
    def __init__(self, settings: Settings | None = None) -> None:
        self._mlflow = Connection(settings or Settings())

    @contextmanager
    def comparison(self, name: str, params: Mapping[str, object]) -> Iterator[Entry]:
        """A run that ends as finished, or as failed if the block raises."""
        experiment, status = experiment_id(self._mlflow, EXPERIMENT), "FAILED"
        with self._mlflow.client() as client:
            run = client.create_run(experiment, run_name=name).info.run_id
            log_values(client, run, params)
        try:
            yield Entry(self._mlflow, experiment, run)
            status = "FINISHED"
        finally:
            with self._mlflow.client() as client:
                client.set_terminated(run, status)
