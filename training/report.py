"""One self-contained HTML page about a training run."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from training.charts import draw
from training.evaluation import intervals, ranking
from training.fitting import Fit, Predictions

FEATURES_SHOWN = 15
MODEL = "the model"


def render_report(fit: Fit, graph_name: str, parameters: dict[str, object]) -> str:
    """The charts show the test part if there is one, and otherwise the held-out labels."""
    weights = {member.name: member.weight for member in fit.model.members}
    charted = next((part for part in ("test", "val") if part in fit.predictions), None)
    comparisons = {part: _compare(scored) for part, scored in fit.predictions.items()}
    names = {name: None for comparison in comparisons.values() for name in comparison}
    template = files("training").joinpath("report.html").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(template)
    return page.render(
        graph_name=graph_name,
        model=fit.model,
        parts=fit.predictions,
        metrics=fit.metrics,
        figures=dict.fromkeys(name.split("_", 1)[1] for name in fit.metrics),
        comparisons=comparisons,
        names=sorted(names, key=lambda name: (name != MODEL, -weights.get(name, 0))),
        weights=weights,
        charted=charted,
        charts=draw(fit.predictions[charted] if charted else None, list(weights), fit.curves),
        importance=sorted(fit.importance.items(), key=lambda item: -item[1])[:FEATURES_SHOWN],
        parameters=parameters,
    )


def _compare(scored: Predictions) -> dict[str, list[tuple[float, ...]]]:
    """For the model and each learner: AUROC and AUPRC, each as (figure, low, high)."""
    rows = {}
    for name, probabilities in {MODEL: scored.model, **scored.learners}.items():
        bounds = intervals(scored.labels, probabilities)
        rows[name] = [(value, *bounds[key]) for key, value in ranking(scored.labels, probabilities).items()]
    return rows
