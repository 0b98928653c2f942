"""ConsisGAD as published: the paper's Appendix D.2, and from the authors' program what that leaves out."""

from typing import Any

_PUBLISHED: dict[str, Any] = {
    "scaling": "none",
    "fanouts": ("all",),
    "labels": False,
    "backbone": "published",
    "width": 64,
    "hidden": 128,
    "hidden_dropout": 0.4,
    "dropout": 0.0,
    "noise": 0.0,
    "steps": 100 * 128,
    "checks": 100,
    "patience": 100,
    "balance": 0.0,
    "optimizer": "adam",
    "learning_rate": 0.001,
    "weight_decay": 0.00001,
    "averaging": 0.0,
    "consistency_weight": 1.0,
    "mask_own": False,
    "temperature": 0.0001,
}


def _table_4(
    batch: int, mu: int, fraud: float, normal: float, alpha: float, distance: str, xi: float
) -> dict[str, Any]:
    return _PUBLISHED | {
        "labelled_batch": batch,
        "unlabelled_batch": mu * batch,
        "fraud_threshold": fraud,
        "normal_threshold": normal,
        "label_consistency_weight": alpha,
        "distance": distance,
        "drop_ratio": xi,
    }


# Settings of `ConsisGADConfig`. The first has Table 4's column for Amazon.
PRESETS = {
    "published": _table_4(32, 4, 0.88, 0.97, 1.0, "euclidean", 0.3),
    "published-yelpchi": _table_4(128, 4, 0.85, 0.91, 0.5, "cosine", 0.1),
    "published-tfinance": _table_4(128, 5, 0.82, 0.95, 5.0, "euclidean", 0.2),
    "published-tsocial": _table_4(128, 5, 0.88, 0.95, 0.5, "euclidean", 0.1),
}


def over_preset(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The authors' layer takes whole neighbourhoods alone, so settings that sample get the factorised sum."""
    fanouts = settings.get("fanouts")
    sampled = isinstance(fanouts, list | tuple) and "all" not in fanouts
    return PRESETS[name] | ({"backbone": "homophily-sum"} if sampled else {}) | settings
