"""The experiments that MLflow's runs belong to, and the values that they record."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from model_registry.connection import Connection
from ringfence.errors import RegistryError

MISSING, PRESENT = "RESOURCE_DOES_NOT_EXIST", "RESOURCE_ALREADY_EXISTS"

T = TypeVar("T")


def log_values(
    client: MlflowClient,
    run: str,
    params: Mapping[str, object] | None,
    metrics: Mapping[str, float] | None = None,
    curves: Mapping[str, Sequence[tuple[int, float]]] | None = None,
) -> None:
    now = time.time_ns() // 1_000_000
    series = {**(curves or {}), **{name: [(0, value)] for name, value in (metrics or {}).items()}}
    points = [Metric(name, float(y), now, int(x)) for name, curve in series.items() for x, y in curve]
    client.log_batch(run, points, [Param(name, str(value)) for name, value in (params or {}).items()])


def experiment_id(mlflow: Connection, name: str) -> str:
    """Of the experiment with this name, which is created if it is new."""
    with mlflow.client() as client:
        unless(PRESENT, lambda: client.create_experiment(name, mlflow.artifact_root))
        experiment = client.get_experiment_by_name(name)
    if experiment is None:
        raise RegistryError(f"MLflow neither creates nor shows the experiment {name!r}.")
    return str(experiment.experiment_id)


def unless(code: str, call: Callable[[], T]) -> T | None:
    """The call's result, or None if MLflow answers with the error `code`."""
    try:
        return call()
    except MlflowException as error:
        if error.error_code != code:
            raise
        return None
