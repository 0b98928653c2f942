"""How the time and memory of `ringfence import` grow with the rows.

    python -m benchmarks.importing DATA/handbook [--copies 10] [--csv]

The folder holds the Fraud Detection Handbook's transactions.parquet. Each further copy of the table has
its own ids, customers and terminals. The whole command is timed, in a process of its own.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ringfence.graph.folder import Graph
from ringfence.tables.rows import RowReader

KEYS = ["TRANSACTION_ID", "CUSTOMER_ID", "TERMINAL_ID"]
FLAGS = (
    "--id TRANSACTION_ID --time TX_DATETIME --link CUSTOMER_ID --link TERMINAL_ID "
    "--label TX_FRAUD --label-delay 7d"
)


def write_copies(table: pl.LazyFrame, copies: int, file: Path) -> None:
    rows = pl.concat([table.with_columns(pl.col(KEYS) + copy * 10**7) for copy in range(copies)])
    if file.suffix == ".csv":
        rows.sink_csv(file)
    else:
        rows.sink_parquet(file)


def time_import(file: Path, out: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in GB."""
    command = [sys.executable, "-m", "ringfence_cli", "import", *FLAGS.split()]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--transactions", file, "--out", out], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The import failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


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
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--csv", action="store_true", help="import from CSV, not Parquet")
    arguments = parser.parse_args()
    table = pl.scan_parquet(arguments.data / "transactions.parquet")
    with TemporaryDirectory() as scratch:
        file, out = Path(scratch, "rows.csv" if arguments.csv else "rows.parquet"), Path(scratch, "graph")
        first = None
        for copies in sorted({1, arguments.copies}):
            write_copies(table, copies, file)
            seconds, memory = time_import(file, out)
            first = first or (seconds, memory)
            print(
                f"{len(Graph(out)):>12,} rows  {seconds:5.1f} s ({seconds / first[0]:.1f}x)  "
                f"{memory:5.2f} GB ({memory / first[1]:.1f}x)"
            )
        print(f"A live row takes {time_live_rows(table, Graph(out)):.1f} microseconds to read.")


if __name__ == "__main__":
    main()
