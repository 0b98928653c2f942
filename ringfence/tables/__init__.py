"""Users' files, and the rows that they send live, turned into what a graph holds."""
