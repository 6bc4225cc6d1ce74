"""Deletes what is old, and never the evidence of a decision."""
