"""The ways in which a call to an app fails."""


class AppError(Exception):
    """A call failed: the method raised, is missing, or returned something other than JSON."""


class Refused(AppError):
    """The method raised ValueError, which is how an app says no."""


class AppGone(AppError):
    """The process did not load, died, broke the protocol or was restarted."""
