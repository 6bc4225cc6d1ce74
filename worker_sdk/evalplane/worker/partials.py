"""What the app has settled for a function, and no model or definition may change."""

import functools


def bound_keywords(function: object) -> set[str]:
    """Those given to functools.partial, which lets a later call replace them."""
    if isinstance(function, functools.partial):
        return set(function.keywords) | bound_keywords(function.func)
    wrapped = getattr(function, "__wrapped__", None)
    return set() if wrapped is None else bound_keywords(wrapped)
