"""The errors that users are meant to see."""


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names it and the cause."""


class Occupied(InputError):
    """An output's path holds a file that detviz did not write for that purpose."""


class Cancelled(Exception):
    """Raised from a progress callback to stop the work that calls it."""
