from pathlib import Path
from typing import Annotated, Any

import typer

from ringfence.errors import InputError
from ringfence.tables.cells import DecimalMark
from ringfence.tables.options import ImportOptions, Unlabelled
from ringfence.tables.times import DateOrder, TimeUnit

_OF_TABLES = {"--labels", "--splits", "--id"}
_OWN_FLAGS = {
    "--dgl": set(),
    "--nodes": {"--edges", "--from", "--to", "--relation", *_OF_TABLES},
    "--transfers": {"--accounts", "--from", "--to", "--time", *_OF_TABLES},
    "--transactions": {"--time", "--link", "--label-delay", *_OF_TABLES},
}


def _file(text: str) -> Any:
    return typer.Option(help=text, metavar="FILE")


def _column(text: str, *flag: str) -> Any:
    return typer.Option(*flag, help=text, metavar="COL")


def _value(meaning: str) -> Any:
    return typer.Option(help=f"A label value that means {meaning}. Repeatable.", metavar="VALUE")


def command(
    out: Annotated[Path, typer.Option(help="The graph folder to write.", metavar="GRAPH")],
    transactions: Annotated[Path | None, _file("Transactions to score. Needs --id, --time, --link.")] = None,
    transfers: Annotated[Path | None, _file("Transfers between the accounts to score.")] = None,
    nodes: Annotated[Path | None, _file("A graph's nodes: id, features, label. Needs --edges.")] = None,
    edges: Annotated[Path | None, _file("A graph's edges: src, dst and perhaps relation.")] = None,
    dgl: Annotated[Path | None, _file("A graph from dgl.save_graphs, with `feature` and `label`.")] = None,
    labels: Annotated[Path | None, _file("An id, a label and perhaps the label's time.")] = None,
    accounts: Annotated[Path | None, _file("With --transfers: an id and the account's features.")] = None,
    splits: Annotated[Path | None, _file("An id, and a column of train, val or test per split.")] = None,
    id: Annotated[str | None, _column("The id of a node, transaction or transfer.")] = None,
    time: Annotated[str | None, _column("When it took place: a date or a plain number.")] = None,
    link: Annotated[list[str] | None, _column("A card, terminal or device. Repeatable.")] = None,
    src: Annotated[str | None, _column("The sender, or one end of an edge.", "--from")] = None,
    dst: Annotated[str | None, _column("The receiver, or the other end.", "--to")] = None,
    relation: Annotated[str | None, _column("The kind of an edge.")] = None,
    amount: Annotated[list[str] | None, _column("A number to sum over histories. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, _column("Read as categories. Repeatable.")] = None,
    ignore: Annotated[list[str] | None, _column("Leave out. Repeatable.")] = None,
    label: Annotated[str | None, _column("The label.")] = None,
    label_id: Annotated[str | None, _column("The id in the labels or accounts file.")] = None,
    label_time: Annotated[str | None, _column("When a label in the labels file was given.")] = None,
    label_delay: Annotated[str | None, typer.Option(help="How late labels come, such as 7d.")] = None,
    fraud: Annotated[list[str] | None, _value("fraud")] = None,
    legitimate: Annotated[list[str] | None, _value("legitimate")] = None,
    unknown: Annotated[list[str] | None, _value("no label")] = None,
    multiclass: Annotated[bool, typer.Option("--multiclass", help="Each label value is a class.")] = False,
    unlabelled: Annotated[Unlabelled | None, typer.Option(help="What having no label means.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2024.")] = None,
    time_unit: Annotated[TimeUnit | None, typer.Option(help="What a plain-number time counts.")] = None,
    encoding: Annotated[str, typer.Option(help="Of text files.")] = "utf-8",
) -> None:
    """Turn transactions, transfers, or nodes and edges into a graph folder.

    A FILE is CSV, TSV or JSON Lines (gzipped or not), Parquet, or a folder of those.
    """
    from ringfence.tables.importing import import_graph, import_transactions, import_transfers

    _check_flags(
        {"--nodes": nodes, "--transfers": transfers, "--transactions": transactions, "--dgl": dgl},
        {"--edges": edges, "--accounts": accounts, "--from": src, "--to": dst, "--relation": relation}
        | {"--time": time, "--link": link, "--label-delay": label_delay}
        | {"--labels": labels, "--splits": splits, "--id": id},
    )
    options = ImportOptions(
        ignore=ignore or (),
        categorical=categorical or (),
        amount=amount or (),
        label=label,
        label_id=label_id,
        label_time=label_time,
        fraud=fraud or (),
        legitimate=legitimate or (),
        unknown=unknown or (),
        multiclass=multiclass,
        unlabelled=unlabelled,
        decimal=decimal,
        date_order=date_order,
        time_unit=time_unit,
        encoding=encoding,
    )
    common: dict[str, Any] = {"out": out, "labels": labels, "splits": splits, "options": options}
    if dgl:
        from ringfence.tables.dgl_graphs import import_dgl

        imported = import_dgl(dgl, out, options=options)
    elif transfers:
        imported = import_transfers(
            transfers, src=src, dst=dst, time=time, id=id, accounts=accounts, **common
        )
    elif transactions and id and time and link:
        imported = import_transactions(
            transactions, id=id, time=time, links=link, label_delay=label_delay, **common
        )
    elif nodes and edges:
        imported = import_graph(nodes, edges, id=id, src=src, dst=dst, relation=relation, **common)
    else:
        raise InputError(
            "--nodes needs --edges." if nodes else "--transactions needs --id, --time and --link."
        )
    typer.echo(imported.summary)
    for warning in imported.warnings:
        typer.echo(f"Warning: {warning}", err=True)


def _check_flags(kinds: dict[str, Path | None], flags: dict[str, object]) -> None:
    chosen = [kind for kind, file in kinds.items() if file]
    if len(chosen) != 1:
        raise InputError("Give one of --transactions, --transfers, --dgl, or --nodes with --edges.")
    for flag, value in flags.items():
        if value and flag not in _OWN_FLAGS[chosen[0]]:
            raise InputError(f"{flag} does not go with {chosen[0]}.")
