import pytest

from ringfence.tables.importing import ImportOptions, import_graph, import_transactions, import_transfers


class Desk:
    """Imports tables that are given as text, or as paths."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "graph"

    def file(self, name, content):
        if not isinstance(content, str | bytes):
            return content
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def graph(self, nodes, edges="src,dst\n", labels=None, splits=None, **options):
        return import_graph(
            self.file("nodes.csv", nodes),
            self.file("edges.csv", edges),
            self.out,
            labels=self.file("labels.csv", labels),
            splits=self.file("splits.csv", splits),
            options=ImportOptions(**options),
        )

    def transactions(self, rows, labels=None, delay=None, **options):
        return import_transactions(
            self.file("payments.csv", rows),
            self.out,
            id="id",
            time="time",
            links=["card"],
            label_delay=delay,
            labels=self.file("labels.csv", labels),
            options=ImportOptions(**options),
        )

    def transfers(self, rows, labels=None, accounts=None, time="time", **options):
        return import_transfers(
            self.file("transfers.csv", rows),
            self.out,
            time=time,
            labels=self.file("labels.csv", labels),
            accounts=self.file("accounts.csv", accounts),
            options=ImportOptions(**options),
        )

    def column(self, *cells, **options):
        """The graph of nodes whose one feature, x, has these cells."""
        return self.graph("id\tx\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells)), **options)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
