"""Errors that are the user's to fix. The command line prints them without a traceback."""


class InputError(Exception):
    """A file, a setting or the installation cannot be used. The message names it and the cause."""


class DivergedError(InputError):
    """Training produced a value that is not finite."""
