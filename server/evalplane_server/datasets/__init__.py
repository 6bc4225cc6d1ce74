"""Datasets and their immutable items."""
