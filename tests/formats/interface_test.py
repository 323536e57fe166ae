"""Pins the public Python names, their signatures, and the command's flags.

A released line of interface.txt may only gain optional arguments. The failure shows the
lines to add.
"""

import dis
import inspect
import pathlib
import re
import subprocess

import wick
import wick.operators


def signature_of(function):
    """Without the types, and without private arguments."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if not name.startswith("_")
    ]
    return re.sub(r"=<[^>]*>", "=...", str(inspect.Signature(parameters)))


def names_in(kind):
    """With the attributes of its instances."""
    own = vars(kind)
    steps = (
        dis.get_instructions(own["__init__"])
        if inspect.isfunction(own.get("__init__"))
        else ()
    )
    stored = [step.argval for step in steps if step.opname == "STORE_ATTR"]
    return {*own, *own.get("__annotations__", ()), *stored}


def lines_of_class(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("wick")]
    bases = sorted(b.__name__ for b in kind.__mro__[1:-1] if b.__name__[0] != "_")
    yield f"{name}: {' '.join(['class', *bases])}"
    for key in sorted({key for base in own for key in names_in(base)}):
        member = getattr(kind, key, None)
        if key[0] != "_" or (
            key in ("__init__", "__call__") and inspect.isfunction(member)
        ):
            signature = signature_of(member) if inspect.isfunction(member) else ""
            yield f"{name}.{key}{signature}"


def lines_of_module(module):
    for key in sorted(module.__all__):
        name, member = f"{module.__name__}.{key}", getattr(module, key)
        if inspect.isclass(member):
            yield from lines_of_class(name, member)
        else:
            yield name + (signature_of(member) if inspect.isfunction(member) else "")


def lines_of_command(*words):
    text = subprocess.check_output(["wick", *words, "--help"], text=True)
    for short, long in re.findall(r"^ {2,10}(?:(-\w), +)?(--[\w-]+)", text, re.M):
        yield " ".join(filter(None, ["wick", *words, short, long]))
    for command in re.findall(r"^  (\w+) ", text.partition("SUBCOMMANDS:")[2], re.M):
        yield from lines_of_command(command)


def present_lines():
    modules = (wick, wick.graph, wick.operators)
    return [
        *(line for m in modules for line in lines_of_module(m)),
        *lines_of_command(),
    ]


def test_the_interface_is_the_pinned_one():
    pinned = set(
        pathlib.Path(__file__).with_name("interface.txt").read_text().splitlines()
    )
    present = set(present_lines())
    assert sorted(pinned - present) == [], "programs may rely on these"
    assert sorted(present - pinned) == [], "add these to interface.txt"
