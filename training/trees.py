"""Grows a forest's trees, in one of four ways. Each way wins on some graphs."""

from dataclasses import dataclass
from typing import Any, Literal

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from ringfence.models.trees import MISSING_GOES_LEFT, MISSING_IS_NAN, Trees
from training.batches import Labels
from training.ranges import check_settings

Method = Literal["extra trees", "random forest", "boosting", "extra boosting"]
Inputs = NDArray[np.float32]

ROWS_PER_TREE = 5000
RANGES = {"fanout": (1, 32), "second_fanout": (0, 32), "trees": (1, 10_000), "rounds": (1, 10_000)}


@dataclass(frozen=True, kw_only=True)
class ForestConfig:
    """The `[forest]` table of a configuration file."""

    fanout: int = 32
    second_fanout: int = 4  # Zero never tries a second hop.
    trees: int = 100
    rounds: int = 150  # Of boosting.

    def __post_init__(self) -> None:
        check_settings(self, "forest", RANGES)


def grow(
    method: Method, inputs: Inputs, labels: Labels, classes: int, config: ForestConfig, seed: int
) -> Trees:
    """Trees for `inputs` [rows, width]. Their size follows the number of rows, up to a bound."""
    rows, width = inputs.shape
    if method in ("boosting", "extra boosting"):
        settings = {
            "objective": "binary" if classes == 2 else "multiclass",
            "num_class": 1 if classes == 2 else classes,
            "extra_trees": method == "extra boosting",
            "learning_rate": 0.05 if rows < 1000 else 0.07,
            "num_leaves": int(np.clip(rows**0.5 / 2, 8, 31)),
            "min_data_in_leaf": int(np.clip(rows**0.5 / 3, 1, 20)),
            "feature_fraction": 0.3,
            "lambda_l2": 1,
            "max_bin": 63 if rows < 10_000 else 255,
            "min_data_in_bin": 1,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        return Trees(
            lightgbm.train(settings, lightgbm.Dataset(inputs, labels), config.rounds).model_to_string()
        )
    ensemble = ExtraTreesClassifier if method == "extra trees" else RandomForestClassifier
    forest = ensemble(
        config.trees,
        criterion="entropy",
        # In a small table, the usual square root would seldom offer a split the few columns that matter.
        max_features=max(int(width**0.5), min(int(0.4 * width), 10)),
        min_samples_leaf=1 + min(rows, ROWS_PER_TREE) // 2000,
        bootstrap=method == "random forest" or rows > ROWS_PER_TREE,
        max_samples=ROWS_PER_TREE if rows > ROWS_PER_TREE else None,
        random_state=seed,
        n_jobs=torch.get_num_threads(),
    )
    return rewritten(forest.fit(inputs, labels), classes)


def rewritten(forest: Any, classes: int) -> Trees:
    """A fitted scikit-learn forest, as LightGBM's text."""
    outputs = [1] if classes == 2 else range(classes)
    trees = []
    for estimator in forest.estimators_:
        shares = np.zeros((estimator.tree_.node_count, classes))
        shares[:, forest.classes_] = estimator.tree_.value[:, 0]
        trees += [_tree_fields(estimator.tree_, shares[:, c] / len(forest.estimators_)) for c in outputs]
    width = forest.n_features_in_
    header = {
        "version": "v4",
        "num_class": len(outputs),
        "num_tree_per_iteration": len(outputs),
        "label_index": 0,
        "max_feature_idx": width - 1,
        "feature_names": [f"Column_{i}" for i in range(width)],
        "feature_infos": ["none"] * width,
    }
    sections = [header, *({"Tree": number, **fields} for number, fields in enumerate(trees))]
    return Trees("\n".join(["tree", *map(_section, sections), "end of trees\n"]))


def _tree_fields(tree: Any, values: NDArray[np.float64]) -> dict[str, Any]:
    """LightGBM numbers splits and leaves apart, and points to leaf i as ~i."""
    leaf = tree.children_left < 0
    split = ~leaf
    number = np.where(leaf, -leaf.cumsum(), split.cumsum() - 1)
    return {
        "num_leaves": leaf.sum(),
        "num_cat": 0,
        "split_feature": tree.feature[split],
        "threshold": tree.threshold[split],
        "decision_type": MISSING_IS_NAN + MISSING_GOES_LEFT * tree.missing_go_to_left[split],
        "left_child": number[tree.children_left[split]],
        "right_child": number[tree.children_right[split]],
        "leaf_value": values[leaf],
    }


def _section(fields: dict[str, Any]) -> str:
    return "".join(f"{key}={' '.join(map(str, np.ravel(value).tolist()))}\n" for key, value in fields.items())
