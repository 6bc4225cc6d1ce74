"""Experiments: their plans, their runs and their reports."""
