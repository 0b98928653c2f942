"""How the time and memory of `ringfence import` grow with the rows.

    python -m benchmarks.importing DATA/handbook [--copies 10] [--csv] [--hub]
    python -m benchmarks.importing --transfers [--copies 10] [--csv] [--hub]

The folder holds the Fraud Detection Handbook's transactions.parquet. Each further copy of the table has
its own ids, customers and terminals. Transfers are generated, and are multiplied first among the same
accounts and then with their accounts. The whole command is timed, in a process of its own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from ringfence.graph.folder import Graph
from ringfence.tables.rows import RowReader

KEYS = ["TRANSACTION_ID", "CUSTOMER_ID", "TERMINAL_ID"]
TRANSACTION_FLAGS = (
    "--id TRANSACTION_ID --time TX_DATETIME --link CUSTOMER_ID --link TERMINAL_ID "
    "--label TX_FRAUD --label-delay 7d --transactions"
)
TRANSFER_FLAGS = "--time time --transfers"
TRANSFERS, ACCOUNTS = 1_000_000, 100_000


def transactions(data: Path, copies: int) -> pl.LazyFrame:
    table = pl.scan_parquet(data / "transactions.parquet")
    return pl.concat([table.with_columns(pl.col(KEYS) + copy * 10**7) for copy in range(copies)])


def transfers(count: int, accounts: int) -> pl.LazyFrame:
    """A year of them, in no order. Some accounts receive far more than others."""
    random = np.random.default_rng(0)
    columns = {
        "tx_id": np.arange(count),
        "src": random.integers(accounts, size=count),
        "dst": (random.random(count) ** 3 * accounts).astype(np.int64),
        "time": 1_700_000_000 + random.integers(365 * 86_400, size=count),
        "amount": random.lognormal(3, size=count).round(2),
        "type": pl.Series(["card", "cash", "wire"]).gather(random.integers(3, size=count)),
    }
    return pl.LazyFrame(columns).with_columns(pl.from_epoch("time"))


def write_rows(make: Callable[[], pl.LazyFrame], hub: str | None, file: Path) -> None:
    """Nine rows in ten get the same value in the column `hub`."""
    rows = make()
    if hub:
        rows = rows.with_columns(pl.col(hub) * (pl.int_range(pl.len()) % 10 == 0))
    if file.suffix == ".csv":
        rows.sink_csv(file)
    else:
        rows.sink_parquet(file)


def time_import(flags: str, file: Path, out: Path) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and the peak of resident memory in GB."""
    command = [sys.executable, "-m", "ringfence_cli", "import", *flags.split(), str(file), "--out", str(out)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The import failed.")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def time_live_rows(table: pl.LazyFrame, graph: Graph) -> float:
    """Microseconds to read a request of one row."""
    rows = table.head(50_000).with_columns(pl.col("TX_DATETIME").cast(pl.String)).collect().to_dicts()
    reader = RowReader(graph.schema)
    start = time.perf_counter()
    for row in rows:
        reader.transactions([row])
    return (time.perf_counter() - start) / len(rows) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("data", type=Path, nargs="?")
    kind.add_argument("--transfers", action="store_true", help="import generated transfers")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--csv", action="store_true", help="import from CSV, not Parquet")
    parser.add_argument("--hub", action="store_true", help="give one terminal or receiver 90%% of the rows")
    arguments = parser.parse_args()
    data, copies = arguments.data, arguments.copies
    if data:
        flags, hub = TRANSACTION_FLAGS, "TERMINAL_ID"
        tables = [partial(transactions, data, each) for each in sorted({1, copies})]
    else:
        flags, hub, sizes = TRANSFER_FLAGS, "dst", sorted({(1, 1), (copies, 1), (copies, copies)})
        tables = [partial(transfers, rows * TRANSFERS, nodes * ACCOUNTS) for rows, nodes in sizes]
    with TemporaryDirectory() as scratch:
        file, first = Path(scratch, "rows.csv" if arguments.csv else "rows.parquet"), None
        for make in tables:
            # Elsewhere, since the import would inherit this process's peak as its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(write_rows, make, hub if arguments.hub else None, file).result()
            shutil.rmtree(out := Path(scratch, "graph"), ignore_errors=True)
            figures = time_import(flags, file, out)
            first, graph = first or figures, Graph(out)
            shown = zip(figures, ("s", "s of CPU", "GB"), first, strict=True)
            print(
                f"{len(graph):>11,} nodes {len(graph.members):>11,} entries",
                *(f"{figure:6.2f} {unit} ({figure / base:.1f}x)" for figure, unit, base in shown),
                flush=True,
            )
        if data:
            print(
                f"A live row takes {time_live_rows(transactions(data, 1), graph):.1f} microseconds to read."
            )


if __name__ == "__main__":
    main()
