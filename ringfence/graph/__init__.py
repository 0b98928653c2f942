"""The graph folder, and the subgraphs that models read from it."""
