"""Proposals: their evidence, their gates and their promotion."""
