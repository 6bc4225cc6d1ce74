"""Traces: of production over OTLP, and of runs with their results."""
