"""The exceptions that wick raises."""


class Error(RuntimeError):
    """The base of wick's exceptions."""

    __module__ = "wick"


class CaptureError(Error):
    """The model does something that wick cannot turn into a program."""

    __module__ = "wick"


class GuardError(Error):
    """A call takes a path through the model that the program does not hold."""

    __module__ = "wick"


class InputError(Error, TypeError, ValueError):
    """A call's arguments do not suit the program, or the model fails on them."""

    __module__ = "wick"


class PipelineError(Error, ValueError):
    """A pipeline is malformed, or names an unknown pass or option."""

    __module__ = "wick"


class FileError(Error, OSError):
    """A file is damaged or of another kind, or cannot be written."""

    __module__ = "wick"
