"""`wick.capture`, and the checks of its arguments."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._capturing import Settings, capture_methods
from wick._errors import CaptureError
from wick._example import Arguments, Example
from wick._fx.hierarchy import with_module_calls
from wick._fx.importing import example_of, try_to_import
from wick._program import Program
from wick._recording import Method
from wick._transformers.models import is_pretrained
from wick._transformers.named_capture import capture_from_names
from wick._transformers.notes import notes_on
from wick._weights.meta_capture import capture_on_meta, is_on_meta


def capture(
    model: torch.nn.Module | torch.export.ExportedProgram,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    input_names: Iterable[str] | None = None,
    constants: Iterable[str] = (),
    examples: Iterable[Any] = (),
    methods: Mapping[str, Any] | None = None,
    specialize: bool = True,
    allow_python: bool = False,
    leaves: Iterable[Any] = (),
) -> Program:
    """Turns a model into a program, from one example call.

    Every size of every input stays dynamic, and branches and loops are kept. Where a
    path cannot be, the program checks for it and raises `GuardError`; its `explain()`
    lists those places. The model and the example are left as they were, except that
    lazy layers get their weights, and the program shares the model's weights. Those on
    the meta device are left for `Program.with_weights` to bind.

    Args:
        model: The module, in the mode that it should run in. It may be a GraphModule,
            or an ExportedProgram, which brings an example of its own.
        args: The example's positional arguments.
        kwargs: Its keyword arguments.
        input_names: For a model of Hugging Face's transformers: the inputs to make up
            an example of, unless `kwargs` has one. With no example at all, it is the
            main input. Either way, the program makes no key-value cache.
        constants: Names of arguments whose numbers and bools are fixed at the
            example's. Others are inputs of the program.
        examples: Further calls that the program must take, to fill in paths that it
            would guard. Each is `args`, `kwargs` or a pair `(args, kwargs)`.
        methods: Entry points by name, each with an example like one of `examples`.
            The examples run in this order, after `args` and `kwargs` if those are
            given, and each starts from the state that the one before has left.
        specialize: If false, the weights are inputs, and each method first takes a
            model of the same structure, or a dict of its weights.
        allow_python: Whether a function that cannot be captured stays a Python call.
        leaves: What stays a Python call in any case: modules, their classes or their
            paths, functions, and whole Python modules.

    Raises:
        CaptureError: The model does something that a program cannot hold. An error
            that the model itself raises on the example passes through.
    """
    if _C.is_recording():
        _C.refuse(
            "wick.capture was called during another capture",
            "",
            "capture the inner model beforehand",
        )
    if isinstance(args, torch.Tensor):
        args = (args,)
    if isinstance(model, torch.export.ExportedProgram):
        has_options = constants or examples or methods or leaves or allow_python
        if specialize and not has_options and input_names is None:
            program = try_to_import(model, (tuple(args), dict(kwargs or {})))
            if program is not None:
                return program
        if not (args or kwargs or methods):
            args, kwargs = example_of(model)
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"wick.capture takes an nn.Module, not a {type(model).__name__}"
        )
    if not isinstance(args, tuple | list):
        hint = "; keywords go after it, as in capture(model, (), batch)" * isinstance(
            args, Mapping
        )
        raise TypeError(f"args must be a tuple, not a {type(args).__name__}{hint}")
    if "_modules" not in vars(model) and not isinstance(model, torch.jit.ScriptModule):
        raise CaptureError(
            f"this {type(model).__name__} is not set up as a module; have its "
            "constructor call super().__init__()"
        )
    if (
        isinstance(model, torch.fx.GraphModule)
        and specialize
        and not (methods or leaves)
    ):
        model = with_module_calls(model)
    settings = Settings(allow_python, as_list(leaves, "leaves"), specialize)
    further, fixed = list(examples), as_list(constants, "constants")

    def from_example(keywords: dict[str, Any], constants: list[str]) -> Program:
        calls = {name: as_call(call) for name, call in (methods or {}).items()}
        if args or keywords or not calls:
            if "forward" in calls:
                raise ValueError("forward has an example both in args and in methods")
            calls = {"forward": (tuple(args), keywords)} | calls
        return _capture_calls(model, calls, further, set(constants), settings)

    if input_names is None and (args or kwargs or methods or not is_pretrained(model)):
        program = from_example(dict(kwargs or {}), fixed)
    elif args or not is_pretrained(model):
        raise TypeError(
            "input_names is for a model of transformers, and goes with kwargs alone; "
            "pass an example instead"
        )
    else:
        names = None if input_names is None else as_list(input_names, "input_names")
        program = capture_from_names(
            model, names, dict(kwargs or {}), fixed, from_example
        )
    notes = notes_on(model) if specialize else {}
    return program._derive(program._native.with_metadata(notes)) if notes else program


def _capture_calls(
    model: torch.nn.Module,
    calls: dict[str, Arguments],
    examples: list[Any],
    names: set[str],
    settings: Settings,
) -> Program:
    """`names` are those of the constants."""
    entries = [Method(model, name) for name in calls]
    own = [_named_in(entry, calls[entry.name], names) for entry in entries]
    if unknown := names.difference(*own):
        raise ValueError(f"constants names {sorted(unknown)}, which the example lacks")
    for entry, fixed in zip(entries, own, strict=True):
        entry.examples.append(Example(entry.declared, *calls[entry.name], fixed))
    first = entries[0]
    others = [Example(first.declared, *as_call(call), own[0]) for call in examples]
    record = capture_on_meta if is_on_meta(model) else capture_methods
    return record(model, entries, others, settings)


def capture_live(
    model: torch.nn.Module, call: Arguments, constants: list[str], settings: Settings
) -> Program:
    """For one of many calls, which need not have each of `constants`."""
    method = Method(model, "forward")
    fixed = _named_in(method, call, set(constants))
    method.examples.append(Example(method.declared, *call, fixed))
    return capture_methods(model, [method], [], settings)


def as_list(items: Iterable[Any], name: str) -> list[Any]:
    if isinstance(items, str | Mapping | torch.nn.Module) or not isinstance(
        items, Iterable
    ):
        raise TypeError(f"{name} must be a list, not a {type(items).__name__}")
    return list(items)


def _named_in(method: Method, call: Arguments, names: set[str]) -> set[str]:
    """Those of `names` that the call has an argument for."""
    args, kwargs = call
    try:
        given = set(inspect.signature(method.declared).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        given = {"args", "kwargs"}
    return names & (given | kwargs.keys())


def as_call(call: Any) -> Arguments:
    if isinstance(call, torch.Tensor):
        return (call,), {}
    if isinstance(call, Mapping):
        return (), dict(call)
    if not isinstance(call, tuple | list):
        raise TypeError(f"an example must be a tuple, not a {type(call).__name__}")
    is_pair = (
        len(call) == 2
        and isinstance(call[0], tuple | list)
        and isinstance(call[1], Mapping)
    )
    return (tuple(call[0]), dict(call[1])) if is_pair else (tuple(call), {})
