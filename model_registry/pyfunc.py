"""The pyfunc, for MLflow's own tools. Each version holds a copy of this file, and so needs no pickle.

Those copies import from whichever Ringfence is installed, so every name imported here must stay.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, set_model
from mlflow.pyfunc import save_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.settings import Settings
from ringfence.store.store import Store
from ringfence.tables.cells import as_text

MODEL_FILES = "artifacts/model"  # Where, inside the pyfunc's folder, MLflow puts what `Model.save` wrote.


class Scorer(PythonModel):
    """Scores the column `node_id` from the parameter `source`: a graph folder or a store's URL."""

    def load_context(self, context: PythonModelContext) -> None:
        self._model = Model.load(Path(context.artifacts["model"]))
        self._stores: dict[str, Store] = {}

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """`node_id`, `score` (NaN if it is unknown) and, past two classes, `class`, for each id in order."""
        ids = model_input["node_id"].tolist()
        address = (params or {}).get("source") or Settings().store_url
        if "://" not in address:
            return self._score(FolderSource(Graph(Path(address))), ids)
        if address not in self._stores:
            self._stores[address] = Store(address)
        return self._stores[address].read(lambda source: self._score(source, ids))

    def _score(self, source: Source, ids: list[str | int]) -> pd.DataFrame:
        classes = self._model.classes
        nodes, found = source.locate([as_text(node) or "" for node in ids])
        probabilities = np.full((len(ids), len(classes)), np.nan, np.float32)
        probabilities[found] = score_nodes(self._model, source, nodes)
        table = pd.DataFrame({"node_id": ids, "score": headline(probabilities)})
        if len(classes) > 2:
            table["class"] = pd.Series(np.take(classes, probabilities.argmax(1))).where(
                table["score"].notna()
            )
        return table


def save_pyfunc(model: Model, scratch: Path) -> Path:
    """Write the pyfunc's folder under `scratch`, and return it."""
    files, folder = scratch / "model", scratch / "pyfunc"
    files.mkdir()
    model.save(files)
    signature = ModelSignature(
        inputs=Schema([ColSpec(AnyType(), "node_id")]),
        params=ParamSchema([ParamSpec("source", "string", "")]),
    )
    with warnings.catch_warnings():
        # MLflow would check an input example by scoring it, and there is no source here to score from.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        # Inferring requirements would load the model in a second process, which takes longer than training.
        save_model(
            folder,
            python_model=__file__,
            artifacts={"model": str(files)},
            signature=signature,
            pip_requirements=[],
        )
    return folder


set_model(Scorer())
