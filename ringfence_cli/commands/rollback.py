def command() -> None:
    """Undo the last promotion."""
    from model_registry.registry import Registry

    print(f"Version {Registry().rollback()} is the champion again.")
