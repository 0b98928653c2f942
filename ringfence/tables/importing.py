"""Turns users' files into a graph folder. Each function reads and checks everything before it writes."""

from ringfence.tables.graphs import import_graph
from ringfence.tables.inputs import Imported
from ringfence.tables.options import ImportOptions
from ringfence.tables.transactions import import_transactions
from ringfence.tables.transfers import import_transfers

__all__ = ["ImportOptions", "Imported", "import_graph", "import_transactions", "import_transfers"]
