"""The exceptions that wick raises."""

import builtins
import functools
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


class CancelledError(Error):
    """A call has been ended by `Deadline.cancel`."""

    __module__ = "wick"


class DeadlineError(Error, TimeoutError):
    """A call has been ended because its `Deadline` has passed."""

    __module__ = "wick"


class PipelineError(Error, ValueError):
    """A pipeline is malformed, or names an unknown pass or option."""

    __module__ = "wick"


class EditError(Error, ValueError):
    """A request to a graph or its editor cannot be met. Nothing has been changed."""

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


class UnsupportedFileError(FileError, ValueError):
    """A file is sound, but holds what wick does not take."""


def in_brief(error: object) -> str:
    """What a diagnostic says has happened, and why, on one line."""
    lines = [line.strip() for line in str(error).splitlines()]
    why = [x.removeprefix("why:").strip() for x in lines if x.startswith("why:")]
    return ": ".join(lines[:1] + why)


def with_module_path(diagnostic: str, path: str = "self") -> str:
    """For one that may give a file and a line alone."""
    place = r"\A(.*\n  \S.*?:\d+(?::\d+)?)(?= \(|$)"
    return re.sub(place, lambda m: f"{m[1]}, in {path}", diagnostic, flags=re.MULTILINE)


@functools.cache
def input_error_like(name: bytes) -> type[InputError]:
    """For a model's own `raise`: an InputError that is that built-in exception too."""
    kind = vars(builtins).get(name.decode(errors="replace"))
    if not isinstance(kind, type) or issubclass(InputError, kind):
        return InputError
    members = {
        "__module__": "wick",
        "__str__": BaseException.__str__,
        "__reduce__": lambda self: (InputError, self.args),
    }
    # A file may name any class, and only a plain kind of Exception is ever made.
    if not issubclass(kind, Exception) or issubclass(
        kind, UnicodeError | ExceptionGroup
    ):
        return InputError
    bases = (kind, InputError) if issubclass(kind, RuntimeError) else (InputError, kind)
    return type("InputError", bases, members)
