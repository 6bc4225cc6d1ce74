"""A trace as people read it."""
