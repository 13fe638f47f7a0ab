"""The error that the command line shows as one line, with no traceback."""


class InputError(Exception):
    """Something that the user gave us cannot be used. The message reads `FILE:LINE: cause`."""
