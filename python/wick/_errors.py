"""The exceptions that wick raises."""

import re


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


class SourceError(Error, SyntaxError):
    """Python source has a syntax error. `lineno` and `offset` say where."""

    __module__ = "wick"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.msg = message
        form = r"(.*)\n  (.*):(\d+):(\d+)\n *\d+ \| (.*)\n *\| [ \t]*\^"
        if parts := re.fullmatch(form, message):
            self.msg, self.filename, self.text = parts.group(1, 2, 5)
            self.lineno, self.offset = int(parts[3]), int(parts[4])

    def __str__(self) -> str:
        return str(self.args[0])


class FileError(Error, OSError):
    """A file is damaged or of another kind, or cannot be written."""

    __module__ = "wick"
