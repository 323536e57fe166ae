"""What saving and loading must check in a program that calls Python."""

import sys
from typing import Any

from wick import _C
from wick._errors import FileError
from wick._python_calls.names import find, is_private
from wick._python_calls.recipes import names_in


def require_public_names(native: _C.Program) -> None:
    for callee, _, where, recipe in native.python_calls():
        for name in filter(is_private, names_in(recipe)):
            raise FileError(
                f"a file cannot refer to {name.rpartition('#')[0]}, which the Python "
                f"call of {callee} needs{where}\n"
                "  why:  a file holds no pickle; it names functions and classes\n"
                "  fix:  define it at the top level of a module, or make such an "
                "object in a global or inside the call"
            )


def find_objects(native: _C.Program, is_allowed: bool) -> dict[str, Any]:
    """What a loaded program's Python calls refer to. It imports nothing."""
    objects = {}
    for callee, why, where, recipe in native.python_calls():
        if not is_allowed:
            raise FileError(
                f"this program calls {callee} in Python, but it was loaded with "
                f"allow_python=False{where}\n  why:  {why}\n"
                "  fix:  write this step with torch operators; or, if you trust the "
                "file as you would a script, load it with allow_python=True"
            )
        for name in names_in(recipe):
            objects[name] = find(name)
            if objects[name] is None:
                module, _, path = name.partition(":")
                is_there = module in sys.modules
                fix = f"define {path} in {module}" if is_there else f"import {module}"
                raise FileError(
                    f"the Python call of {callee} needs {name}, which is not there"
                    f"{where}\n  why:  loading imports nothing\n"
                    f"  fix:  {fix} before loading the program"
                )
    return objects
