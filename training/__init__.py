"""Fitting, evaluating and registering models."""
