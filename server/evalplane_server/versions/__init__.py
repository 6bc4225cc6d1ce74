"""A subject's immutable versions, of which at most one is live."""
