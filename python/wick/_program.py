"""The Python face of a program."""

import copy
import functools
import os
import threading
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from wick import _C, _analysis, _copies, _notebook, _passes, _progress, _weight_inputs
from wick._errors import FileError, InputError
from wick._fx.graph_module import to_graph_module
from wick._fx.subject import Subject
from wick._graph.graph import Graph
from wick._graph.metadata import decode
from wick._matching.checksums import Checksums
from wick._matching.live_state import SharedState
from wick._matching.origin import FileOrigin, Match, Origin, Parts
from wick._python_calls import files, kernel
from wick._weights import binding, extraction

if TYPE_CHECKING:
    from wick._graph.editor import Editor

StrPath = str | os.PathLike[str]

_RESERVED = "wick."  # Starts the metadata keys that are not the user's.
STRUCTURE = _RESERVED + "structure"
_REBOUND = "the program has been given other weights since it was captured"
_COPIED = "the program is a copy, with weights of its own"
_FROM_A_FILE = (
    "the program comes from a file, which cannot tell what the model's code reads"
)


class _Text(str):
    """A string that a prompt shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.rstrip("\n")


class Program:
    """A captured model. Get one from `wick.capture` or `wick.load`.

    Its graphs never change: passes return new programs. Any number of threads may call
    it at once, and take turns if it has state.
    """

    __module__ = "wick"

    def __init__(
        self,
        _native: _C.Program,
        _classes: dict[str, type],
        _named: dict[str, Any],
        _origin: Origin | FileOrigin | str = _FROM_A_FILE,
    ) -> None:
        self._native = _native
        self._classes = _classes
        self._named = _named  # What its Python calls refer to.
        self._origin = _origin  # Or else why it matches no model.
        self._checksums: Checksums | None = None
        self._weight_keys = _native.weight_inputs()
        self._turn = threading.RLock()  # For `_worker`.
        # From the `run_passes` that made it: each Python pass's results, by its name.
        self.pass_results: dict[str, dict[str, Any]] = {}

    def _derive(self, native: _C.Program) -> "Program":
        derived = Program(native, self._classes, self._named, self._origin)
        derived._checksums = self._checksums
        return derived

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Does what the model does, gradients included, with the GIL released."""
        return self._call("", args, kwargs)

    def _call(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._weight_keys is None:
            return self._run(self._native, method, args, kwargs)
        owner = args[0] if args else None
        if isinstance(owner, Mapping):
            states = self._native.get_state()
            weights = _weight_inputs.select(owner, self._weight_keys, states)
            args = self._as_inputs(weights), *args[1:]
            return self._run(self._native, method, args, kwargs)
        if not isinstance(owner, torch.nn.Module):
            raise InputError(
                "this program was captured with specialize=False, so its first "
                "argument is a model, or a dict of that model's weights"
            )
        parts = self._parts_of(owner)
        if isinstance(parts, str):
            raise InputError(
                f"this program may not be right for that model: {parts}; capture that "
                "model too, or pass weights_of(model) if only its weights matter"
            )
        args = self._as_inputs(parts.weights), *args[1:]
        if not self._native.get_state():
            return self._run(self._native, method, args, kwargs)
        with self._turn:
            try:
                state = self._take_state(parts, (args[1:], kwargs))
            except SharedState as error:
                raise InputError(f"{error}; keep a copy of it instead") from None
            if state is None:
                raise InputError(
                    "this program cannot run on that model's state, as it comes from a "
                    "file or the state has a form that it lacks; capture that model, "
                    "or pass weights_of(model) to have the program keep the state"
                )
            return self._run_on_state(parts, method, args, kwargs)

    def _as_inputs(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """After `optimize`, their gradients are refused as those of its own are."""
        if not torch.is_grad_enabled() or not self._native.is_frozen():
            return weights
        return {key: x.detach() if x.requires_grad else x for key, x in weights.items()}

    def _run(self, native: _C.Program, method: str, args: Any, kwargs: Any) -> Any:
        if not self._named:
            return native.call(method, args, kwargs, self._classes)
        with kernel.serving(self._named):
            return native.call(method, args, kwargs, self._classes)

    @functools.cached_property
    def _worker(self) -> _C.Program:
        """The instance that runs on a live model's state."""
        return self._native.new_instance()

    @functools.cached_property
    def _effects(self) -> _C.CallEffects:
        return self._native.effects()

    def _take_state(self, parts: Parts, arguments: Any) -> dict[str, Any] | None:
        """Hands the model's state to the worker. None if it has an unknown form."""
        state = parts.state.read(parts.anchors, arguments) if parts.state else {}
        try:
            if state is not None:
                self._worker.set_state(state)
        except InputError:
            return None
        return state

    def _run_on_state(self, parts: Parts, method: str, args: Any, kwargs: Any) -> Any:
        result = self._run(self._worker, method, args, kwargs)
        if parts.state:
            parts.state.write(parts.anchors, self._worker.get_state())
        return result

    def _parts_of(self, model: torch.nn.Module) -> Parts | str:
        _require_module(model)
        if isinstance(self._origin, str):
            return self._origin
        parts = self._origin.find(model)
        if isinstance(parts, str) or self._checksums is None:
            return parts
        return self._checksums.find_change() or parts

    def matches(self, model: torch.nn.Module) -> Match:
        """Whether it still does what `model` does, state aside, and if not, why.

        This is cheap, except after `optimize`, when it has to read every weight.
        """
        parts = self._parts_of(model)
        if passes := _altered_by(self._native):
            return Match(f"its results have been changed by {', '.join(passes)}")
        if isinstance(parts, str):
            return Match(parts)
        return Match(_FROM_A_FILE if isinstance(self._origin, FileOrigin) else "")

    def weights_of(
        self, model: torch.nn.Module, *, keep_vars: bool = False
    ) -> dict[str, torch.Tensor]:
        """The tensors that it takes from `model`, after `specialize=False`.

        It does not ask whether the rest of the model matches. As in a `state_dict`,
        they are detached unless `keep_vars` is set.
        """
        _require_module(model)
        if self._weight_keys is None or isinstance(self._origin, str):
            raise InputError(
                "this program holds its own weights; capture the model with "
                "specialize=False"
            )
        tensors: dict[str, Any] = dict(model.named_parameters(remove_duplicate=False))
        tensors |= self._origin.tensors_of(model)
        weights = _weight_inputs.select(tensors, self._weight_keys, ())
        return {key: x if keep_vars else x.detach() for key, x in weights.items()}

    @functools.cached_property
    def _parameters(self) -> dict[str, torch.Tensor]:
        parameters = _C.parameters_of(self._native)
        for tensor in parameters.values():
            if type(tensor) is torch.Tensor:  # It comes from a file.
                tensor.__class__ = torch.nn.Parameter
        return parameters

    def named_parameters(self) -> Iterator[tuple[str, torch.Tensor]]:
        """As the model's. A captured program's are the model's very own.

        Raises `wick.Error` after `optimize`, whose result is for inference.
        """
        return iter(self._parameters.items())

    def parameters(self) -> Iterator[torch.Tensor]:
        """For an optimizer. `save` writes the values that they have at the time."""
        return iter(self._parameters.values())

    def with_weights(
        self,
        source: Mapping[str, torch.Tensor] | torch.nn.Module | StrPath,
        *,
        allow_missing: bool = False,
    ) -> "Program":
        """The same program with other weights, and with its starting state.

        Floats of another dtype are converted. All else is shared or mapped.

        Args:
            source: Tensors by their `state_dict` keys, for some weights or all; a
                model; or a safetensors file, an index of shards or a folder.
            allow_missing: Whether a model or a checkpoint may lack some weights.
        """
        native = binding.bind(self._native, source, allow_missing)
        return Program(native, self._classes, self._named, _REBOUND)

    def _with_buffers(self, buffers: Mapping[str, torch.Tensor]) -> "Program":
        """With these transient buffers, which no node reads, added or replaced."""
        return self._derive(binding.with_buffers(self._native, buffers))

    def state_dict(self) -> dict[str, torch.Tensor]:
        """As the model's. A weight that is not bound is on the meta device."""
        return extraction.state_dict(self._native)

    def copy_weights_to(self, model: torch.nn.Module) -> None:
        """Writes its weights into `model`. Parameters on meta get to share them."""
        _require_module(model)
        extraction.copy_to(self._native, model)

    def save_weights(
        self,
        folder: StrPath,
        *,
        packed: bool = False,
        max_shard_bytes: int = 5_000_000_000,
        config: Any = None,
    ) -> None:
        """Writes its `state_dict` as safetensors. If that fails, `folder` is kept.

        Args:
            folder: Where to. A checkpoint that is there is replaced.
            packed: Whether quantized weights are stored as integers and scales, in the
                "pack-quantized" layout of compressed-tensors.
            max_shard_bytes: The size past which another file is begun.
            config: For config.json, if not the captured model's: a dict, a path, or a
                config of transformers.
        """
        extraction.save(self._native, folder, packed, max_shard_bytes, config)

    @property
    def methods(self) -> list[str]:
        """The names of its entry points. Calling the program calls the first."""
        return self._native.methods()

    def method(self, name: str) -> "Method":
        """An entry point. `program.step` is short for `program.method("step")`."""
        if name not in self.methods:
            raise AttributeError(
                f"the program has no method '{name}'; it has {', '.join(self.methods)}"
            )
        return Method(self, name)

    def __getattr__(self, name: str) -> "Method":
        if "_native" not in vars(self):
            raise AttributeError(name)
        if name not in self.methods and not name.startswith("_"):
            raise AttributeError(
                f"the program has no method '{name}'; it has "
                f"{', '.join(self.methods)}. It is no nn.Module: it keeps the mode, "
                "the dtypes and the device that the model had at capture, and none of "
                "its other attributes"
            )
        return self.method(name)

    @property
    def state(self) -> dict[str, Any]:
        """A copy of what it keeps from call to call, by the model's attribute."""
        state: dict[str, Any] = {}
        for name, value in self._native.get_state().items():
            # An attribute that takes several kinds of value has a state for each.
            path = name.partition("#")[0]
            if path and (value is not None or path not in state):
                state[name if state.get(path) is not None else path] = value
        return _copy_without_graph(state)

    def reset_state(self) -> None:
        """Goes back to the state that the model had when it was captured."""
        self._native.reset_state()

    def new_instance(self) -> "Program":
        """The same program with a starting state of its own. Weights are shared."""
        return self._derive(self._native.new_instance())

    def run_passes(
        self, pipeline: StrPath, *, dump_dir: StrPath | None = None
    ) -> "Program":
        """Returns the program that a pipeline makes of this one.

        Args:
            pipeline: The name of a built-in pipeline or of a pass, the path of a
                `.txtpb` file, or a pipeline's text.
            dump_dir: A folder that gets the program's text after each change.
        """
        with _progress.showing("running passes"):
            derived = _passes.run_pipeline(
                self,
                os.fsencode(pipeline),
                isinstance(pipeline, os.PathLike),
                os.fsencode(dump_dir or ""),
            )
        native = derived._native
        is_tied = isinstance(self._origin, Origin)
        if is_tied and _copies_weights(native) and not _copies_weights(self._native):
            weights, used = self._native.weights(), self._native.used_weights()
            derived._checksums = Checksums({k: weights[k] for k in sorted(used)})
        return derived

    @functools.cached_property
    def graph(self) -> Graph:
        """Its nodes, layers, modules and weights, for reading."""
        return Graph(self._native)

    def edit(self) -> "Editor":
        """A copy of its graph to edit and annotate, whose `commit` gives a program."""
        from wick._graph.editor import Editor  # It captures, and so needs this module.

        return Editor(self)

    def save(self, path: StrPath) -> None:
        """Writes a `.wick` file. If that fails, whatever was at `path` is kept."""
        files.require_public_names(self._native)
        self._native.save(os.fsencode(path))

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each tensor and number that it takes, by path."""
        return self._native.inputs("")

    @property
    def outputs(self) -> dict[str, str]:
        """The type of each tensor and number that it returns, by path."""
        return self._native.outputs("")

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What `with_metadata` has attached."""
        entries = self._native.metadata().items()
        own = {k: decode(v) for k, v in entries if not k.startswith(_RESERVED)}
        return types.MappingProxyType(own)

    def with_metadata(self, /, **entries: Any) -> "Program":
        """Attaches numbers, strings or lists of them, which passes and files keep."""
        if any(key.startswith(_RESERVED) for key in entries):
            raise ValueError(f"keys that start with '{_RESERVED}' are wick's own")
        return self._derive(self._native.with_metadata(entries))

    def to_fx(self, *, method: str | None = None) -> torch.fx.GraphModule:
        """The same computation as a module that needs only PyTorch.

        It is called as the model is, shares the weights, and has buffers of its own for
        the starting state. Branches and loops are `cond` and `while_loop`.

        Args:
            method: The entry point that becomes `forward`, if not the first.

        Raises:
            CaptureError: PyTorch's graphs cannot say what the program does.
        """
        return to_graph_module(self._subject(method))

    def to_exported(
        self,
        args: Sequence[Any] | torch.Tensor | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        method: str | None = None,
    ) -> "torch.export.ExportedProgram":
        """The same computation as `torch.export` would give it, with all sizes dynamic.

        Args:
            args: An example's positional arguments. An example is needed only where a
                list's length varies or a result may be None, and fixes those. Without
                one, sizes that suit the model are made up, for lowering to go by.
            kwargs: Its keyword arguments.
            method: The entry point to export, if not the first.

        Raises:
            CaptureError: An exported program cannot say what this one does.
        """
        # It imports much of PyTorch's compiler, which takes seconds.
        from wick._fx.exported import to_exported_program

        positional = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
        has_example = args is not None or kwargs is not None
        example = (positional, dict(kwargs or {})) if has_example else None
        return to_exported_program(self._subject(method), example)

    def _subject(self, method: str | None) -> Subject:
        name = self.methods[0] if method is None else self.method(method)._name
        _C.require_bound(self._native)
        return Subject(self._native, self._classes, name)

    def analyze(
        self,
        analysis: str,
        /,
        args: Sequence[Any] | torch.Tensor | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        batches: Iterable[Any] | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> _analysis.Report:
        """Measures the program, and leaves it, its state and the inputs as they are.

        Args:
            analysis: Its name, such as "shapes", "cost", "profile" or "statistics".
            args: An example's positional arguments.
            kwargs: Its keyword arguments.
            batches: Several examples instead. Each is a tensor, a tuple or list of
                positional arguments, or a mapping of keyword arguments.
            seed: Seeds the random operators.
            options: The analysis's own, such as `sizes={"x": (1, 3, 224, 224)}`.
        """
        with _progress.showing("analyzing"):
            return _analysis.analyze(
                self, analysis, args, kwargs, batches, seed, options
            )

    def explain(self) -> str:
        """Lists each branch, loop, guard, raise and Python call, with its line."""
        return _Text(self._native.explain().decode(errors="replace"))

    def draw(
        self,
        path: StrPath = "model.svg",
        *,
        depth: int | None = None,
        module: str | None = None,
        method: str | None = None,
    ) -> None:
        """Writes a picture of the graph, in the format of the path's suffix.

        Args:
            path: `.html` is a page to explore, and `.dot` is Graphviz's input. Graphviz
                itself is needed for `.svg`, `.png`, `.pdf` and its other formats.
            depth: The levels of modules to unfold. By default, what stays readable.
            module: A module's path or class, to draw only its first call.
            method: The entry point to draw, if not the first.
        """
        _C.draw(self._native, os.fsencode(path), depth, module or "", method or "")

    def __str__(self) -> str:
        return self._native.text().decode(errors="replace")

    def __repr__(self) -> str:
        return f"<wick.Program ({_in_short(self.inputs)}) -> {_in_short(self.outputs)}>"

    def _repr_mimebundle_(
        self, include: Any = None, exclude: Any = None
    ) -> dict[str, str]:
        return _notebook.bundle(self._native)

    def __copy__(self) -> "Program":
        """It shares the weights, and goes on from a copy of the present state."""
        twin = (
            self.new_instance()
            if _C.is_bound(self._native)
            else self._derive(self._native)
        )
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        """It has weights of its own, unless they are optimized, and so never change."""
        if self._native.is_frozen() or self._weight_keys is not None:
            return self.__copy__()
        twin = _restore(_copies.to_bytes(self._native), self._classes, self._named)
        # Through `memo`, so that an optimizer that is copied along holds the same.
        twin = twin.with_weights(copy.deepcopy(self._bound_parameters(), memo))
        twin._origin = _COPIED
        twin.__setstate__(self.__getstate__())
        return twin

    def _bound_parameters(self) -> dict[str, torch.Tensor]:
        has_own = _C.is_bound(self._native) and not self._native.is_frozen()
        return self._parameters if has_own else {}

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (
            _copies.to_bytes(self._native),
            self._classes,
            _copies.for_pickle(self._named),
        )
        return _restore, parts, self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = self._native.get_state() if _C.is_bound(self._native) else {}
        return {
            "state": _copy_without_graph(state),
            "pass_results": dict(self.pass_results),
            "trained": {
                k: x.requires_grad for k, x in self._bound_parameters().items()
            },
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self.pass_results = stored["pass_results"]
        for key, parameter in self._bound_parameters().items():
            parameter.requires_grad_(stored["trained"][key])
        if stored["state"]:
            self._native.set_state(stored["state"])


def _in_short(paths: Iterable[str]) -> str:
    names = list(paths)
    return ", ".join(
        names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"]
    )


def _origin_in_file(native: _C.Program) -> FileOrigin | str:
    keys, structure = native.weight_inputs(), native.metadata().get(STRUCTURE)
    if not structure:
        return _FROM_A_FILE
    return FileOrigin(structure, [own[0] for own in keys or ()])


def _restore(
    contents: bytes, classes: dict[str, type], named: dict[str, Any]
) -> Program:
    """Pickles name this function."""
    native = _copies.from_bytes(contents)
    return Program(native, classes, named, _origin_in_file(native))


def _altered_by(native: _C.Program) -> list[str]:
    """The passes that have changed its results on purpose."""
    passes = native.metadata().get(_RESERVED + "altered_by")
    return [str(name) for name in passes] if isinstance(passes, list | tuple) else []


def _copies_weights(native: _C.Program) -> bool:
    copying = {"bake_masks", "bake_quantizers", "merge_lora"}
    return native.is_frozen() or not copying.isdisjoint(_altered_by(native))


def _require_module(model: Any) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"a model is an nn.Module, not a {type(model).__name__}")


def _copy_without_graph(state: dict[str, Any]) -> dict[str, Any]:
    items = [x for v in state.values() for x in (v if type(v) is list else [v])]
    copies = {
        id(x): x.detach().clone()
        for x in items
        if isinstance(x, torch.Tensor) and x.requires_grad
    }
    return copy.deepcopy(state, copies)


class Method:
    """One entry point of a program. It shares the program's state."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._program._call(self._name, args, kwargs)

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each tensor and number that it takes, by path."""
        return self._program._native.inputs(self._name)

    @property
    def outputs(self) -> dict[str, str]:
        """The type of each tensor and number that it returns, by path."""
        return self._program._native.outputs(self._name)

    def __repr__(self) -> str:
        return f"<{self._name}({_in_short(self.inputs)}) -> {_in_short(self.outputs)}>"


def load(
    path: StrPath, *, allow_python: bool = False, allow_unsafe_operators: bool = False
) -> Program:
    """Reads a `.wick` file, or a `.pt2` file from `torch.export.save`.

    This imports nothing, and runs nothing from the file.

    Args:
        path: The file.
        allow_python: Whether the program may call back into Python. Calling it can
            then run any function that is imported, so the file must be trusted.
        allow_unsafe_operators: Whether it may use operators that touch files, raw
            memory or other processes, such as `from_file`. That too takes trust.
    """
    native = _C.load(os.fsencode(path), allow_unsafe_operators)
    try:
        named = files.find_objects(native, allow_python)
        origin = _origin_in_file(native)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise FileError(f"'{os.fspath(path)}' is malformed: {error!r}") from None
    if _C.is_bound(native):
        native.prepare()  # So that a missing operator is named now.
    return Program(native, {}, named, origin)
