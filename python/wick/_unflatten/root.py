"""Makes a tree, and takes the calls of the whole model."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from wick import _C
from wick._program import Program
from wick._unflatten import adapting, generated
from wick._unflatten.link import Link
from wick._unflatten.modules import InterpreterModule, class_for, signature_of


def call_model(root: Any, method: str, args: Any, kwargs: Any) -> Any:
    link: Link = root._wick_link
    if generated.is_needed(link, 0, args, kwargs):
        return generated.call_model(link, method, args, kwargs)
    if root.flat_args_adapter is not None:
        args, kwargs = adapting.adapted(root, method, args, kwargs)
    with adapting.explaining(link, method, args, kwargs), link.calling(0) as detours:
        checks = root.check_input_constraints
        return link.native.call_model(method, args, kwargs, detours, checks)


def _outline_of(link: Link, method: str) -> Callable[..., Any]:
    """FX takes a function's inputs from its code object."""
    parameters = [
        p for p in link.native.parameters(method) if p[1] not in ("args", "kwargs")
    ]
    while parameters and not parameters[-1][2].paths(""):
        parameters.pop()
    names = ("self", *(name for name, *_ in parameters))
    code = (lambda: None).__code__.replace(
        co_argcount=len(names), co_nlocals=len(names), co_varnames=names
    )
    return types.FunctionType(code, {})


def _method(link: Link, name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call_model(self, name, args, kwargs)

    # A file's names need not be ones that Python takes.
    with contextlib.suppress(ValueError):
        vars(method)["__signature__"] = signature_of(link.native, name)
        vars(method)["__wrapped__"] = _outline_of(link, name)
    return method


def _root_class(link: Link) -> type[InterpreterModule]:
    names = link.program.methods()
    members: dict[str, Any] = {
        name: _method(link, name)
        for name in names
        if name not in link.entries[0].children
        and inspect.getattr_static(InterpreterModule, name, None) is None
    }
    members["forward"] = _method(link, names[0])
    members["check_input_constraints"] = True
    members["flat_args_adapter"] = None
    members["__module__"] = "wick"
    return type("InterpreterModule", (class_for(link.entries[0]),), members)


def unflatten(
    program: Program, flat_args_adapter: Any = None, *, generate_code: bool = False
) -> InterpreterModule:
    """Gives a program the hierarchy of its model, as an `nn.Module`.

    Each submodule can be called alone, hooked, or replaced by any other module. The
    tree shares its weights with the program, and starts with state of its own.

    Args:
        program: From `wick.capture` or `wick.load`.
        flat_args_adapter: For calls whose arguments nest otherwise than the
            example's: a `torch.export.FlatArgsAdapter`.
        generate_code: Whether to run the graphs as Python code, rather than in the
            interpreter. They always do while something traces the tree.
    """
    if not isinstance(program, Program):
        raise TypeError(
            f"unflatten takes a wick.Program, not a {type(program).__name__}; get one "
            "from wick.capture or wick.load"
        )
    outlined = program._native.run_passes(b"unflatten", False, b"")
    root = tree_of(outlined, program._classes, program._named)
    root._wick_link.generates_code = generate_code
    vars(root)["flat_args_adapter"] = flat_args_adapter
    return root


def tree_of(
    outlined: _C.Program,
    classes: dict[str, type],
    named: dict[str, Any],
    device: torch.device | None = None,
) -> InterpreterModule:
    link = Link(_C.ModuleTree(outlined, classes, device), outlined, named)
    kinds = [_root_class(link), *map(class_for, link.entries[1:])]
    link.modules = [kind(link, index) for index, kind in enumerate(kinds)]
    fill = functools.partial(link.fill, parameters={})
    with torch.inference_mode(False):
        for index, entry in enumerate(link.entries):
            fill(index)
            for name, child in entry.children.items():
                link.modules[index]._modules[name] = link.modules[child]
    root: Any = link.modules[0]
    return root  # type: ignore[no-any-return]
