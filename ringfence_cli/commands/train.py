from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    graph: Annotated[Path, Argument(help="A folder made by import, export or partition.")],
    model: Annotated[str | None, Option(help="blend (the default), consisgad, forest or grand.")] = None,
    preset: Annotated[
        str | None, Option(help="published: ConsisGAD as in its paper, for offline use.")
    ] = None,
    split: Annotated[str | None, Option(help="An imported split. By default every label trains.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    precision: Annotated[float | None, Option(help="Flag at this precision, not at the best F1.")] = None,
    alert_rate: Annotated[float | None, Option(help="Flag this share of nodes, not at the best F1.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings; flags override it.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    ranks: Annotated[int, Option(help="Train on this many processes, each with a part of the graph.")] = 1,
    checkpoints: Annotated[Path | None, Option(help="A folder from which a killed run resumes.")] = None,
    report: Annotated[Path | None, Option(help="Also write the HTML report here.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Train a model and register it in MLflow as a new version."""
    import json

    from training.checkpoints import Checkpoints
    from training.config import TrainConfig
    from training.launch import fit_on_ranks, leads, open_graph
    from training.run import train

    settings = TrainConfig.load(
        config, model=model, preset=preset, seed=seed, precision=precision, alert_rate=alert_rate
    )
    opened, saved = open_graph(graph, ranks), Checkpoints(checkpoints) if checkpoints else None
    if not leads(opened):
        fit_on_ranks(opened, settings, ranks=ranks, split=split, device=device, checkpoints=saved)
        return
    run = train(opened, settings, split=split, device=device, ranks=ranks, checkpoints=saved)
    print(json.dumps(run.as_dict()) if as_json else run.summary())
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(run.report, "utf-8")
