"""Policies: what evidence a proposal needs, and what its gates demand."""
