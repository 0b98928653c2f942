"""The online graph: one key layout over Redis or SQLite."""
