"""Model versions and their aliases, kept in MLflow."""
