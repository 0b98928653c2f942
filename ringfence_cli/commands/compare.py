from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    graph: Annotated[Path, Argument(help="A folder made by import or export.")],
    configurations: Annotated[
        list[str] | None,
        Argument(help="Models, presets or TOML files. By default forest, consisgad and blend."),
    ] = None,
    rate: Annotated[
        list[float] | None, Option(help="A share of the labels to train on (0.4); may be repeated.")
    ] = None,
    split: Annotated[str | None, Option(help="An imported split, in place of --rate.")] = None,
    seeds: Annotated[int, Option(min=1, help="How many times to repeat each fit.")] = 3,
    out: Annotated[Path, Option(help="The folder for the table and the plot.")] = Path("comparison"),
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Compare configurations on a graph, over seeds and label rates. No model is registered."""
    from ringfence.graph.folder import Graph
    from training.comparison import compare, read_configs

    configs = read_configs(configurations or ["forest", "consisgad", "blend"])
    comparison = compare(
        Graph(graph), configs, out, rates=rate or (), split=split, seeds=seeds, device=device
    )
    print(comparison.table())
    print(f"The table, its plot and each run's figures are in {out}, and in MLflow.")
