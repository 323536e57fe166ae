"""`wick.compile`: keeps programs that are right for a live model, and runs them."""

import itertools
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from wick import _C, _capture
from wick._capturing import Settings
from wick._errors import CancelledError, DeadlineError, GuardError
from wick._isolation import is_isolated
from wick._locations import is_plumbing
from wick._matching.live_state import SharedState
from wick._program import Program, StrPath
from wick._undo import Undo, tensors_in

_NOT_RUN = object()


class _Entry(NamedTuple):
    program: Program
    trainable: Program  # The same, or the one from before a pipeline that froze it.
    refuses_gradients: bool
    autocast: tuple[Any, ...]
    weights: list[torch.Tensor]  # Also those in globals, closures and containers.


def _autocast_modes() -> tuple[Any, ...]:
    return tuple(
        torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
        for device in ("cpu", "cuda")
    )


class _Cache:
    """One model's programs, from the most recently used."""

    _wick_service = True  # It is no part of a model that holds the wrapper.

    def __init__(self, options: dict[str, Any]) -> None:
        self.entries: list[_Entry] = []
        self._options = options
        self._lock = threading.RLock()
        self._lazy_layers: set[int] = set()
        self._warnings: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, (self._options,)

    def call(self, model: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        if is_isolated():  # In a capture, or in another trial run.
            return model(*args, **kwargs)
        autocast = _autocast_modes()
        # Calls take turns, since the model holds their state.
        with self._lock:
            for entry in [e for e in self.entries if e.autocast == autocast]:
                result = self._try(entry, model, args, kwargs)
                if result is not _NOT_RUN:
                    return result
            # Lazy layers set themselves up on their first call.
            lazy = {id(m) for m in model.modules() if "_initialize_hook" in vars(m)}
            if lazy - self._lazy_layers:
                self._lazy_layers = lazy
                return model(*args, **kwargs)
            entry = self._capture(model, args, kwargs)
            self._add(entry)
            return self._try(entry, model, args, kwargs, is_new=True)

    def _in_eager(self, model: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        self._warn_once(
            "this call needs gradients, and the model has a backward or a hook that a "
            "program cannot hold, so it runs in eager; for inference, make it under "
            "torch.no_grad()"
        )
        return model(*args, **kwargs)

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            stack = enumerate(traceback.walk_stack(sys._getframe()), 1)
            levels = (i for i, (f, _) in stack if not is_plumbing(f.f_code.co_filename))
            warnings.warn(message, stacklevel=next(levels, 1))

    def _capture(self, model: torch.nn.Module, args: Any, kwargs: Any) -> _Entry:
        options = self._options
        call = args, kwargs
        settings = Settings(options["allow_python"], options["leaves"], is_live=True)
        program = _capture.capture_live(model, call, options["constants"], settings)
        weights = list(program._native.weights().values())
        final = (
            program.run_passes(options["pipeline"]) if options["pipeline"] else program
        )
        trainable = program if final._native.is_frozen() else final
        refuses = _C.refuses_gradients(program._native)
        return _Entry(final, trainable, refuses, _autocast_modes(), weights)

    def _add(self, entry: _Entry) -> None:
        limit = self._options["max_programs"]
        self.entries.insert(0, entry)
        if self.entries[limit:]:
            del self.entries[limit:]
            self._warn_once(
                f"this model has needed more than max_programs={limit} programs, and "
                "each takes a capture; for the causes, see explain() and "
                "matches(model) of the wrapper's `programs`"
            )

    def _try(
        self,
        entry: _Entry,
        model: torch.nn.Module,
        args: Any,
        kwargs: Any,
        is_new: bool = False,
        trains: bool = False,
    ) -> Any:
        """Unless it returns a result or raises, it has no effect."""
        # Whether a call needs gradients matters only to one of these.
        must_ask = torch.is_grad_enabled() and (
            entry.refuses_gradients or entry.trainable is not entry.program
        )
        trains = trains or (
            must_ask and _any_requires_grad(entry.weights, tensors_in((args, kwargs)))
        )
        program = entry.trainable if trains else entry.program
        parts = (
            program._parts_of(model) if program._native.accepts(args, kwargs) else ""
        )
        try:
            state = (
                None
                if isinstance(parts, str)
                else program._take_state(parts, (args, kwargs))
            )
        except SharedState as error:
            self._warn_once(f"{error}, so this call runs in eager; keep a copy of it")
            return model(*args, **kwargs)
        if isinstance(parts, str) or state is None:
            # Another thread may have changed the model during the capture.
            return model(*args, **kwargs) if is_new else _NOT_RUN
        if must_ask and not trains and _any_requires_grad(tensors_in(state)):
            return self._try(entry, model, args, kwargs, is_new, trains=True)
        if trains and entry.refuses_gradients:
            return self._in_eager(model, args, kwargs)
        has_graph = torch.is_grad_enabled() and program is entry.trainable
        undo = Undo(program, (args, kwargs, state))
        try:
            with torch._C._DisableAutocast(), torch.set_grad_enabled(has_graph):
                result = program._run_on_state(parts, "", args, kwargs)
        except Exception as error:
            if not undo.is_possible:
                raise
            undo.apply()
            if isinstance(error, CancelledError | DeadlineError):
                raise
            if isinstance(error, GuardError) and not is_new:
                return _NOT_RUN
        else:
            self.entries.sort(key=lambda other: other is not entry)
            return result
        # The model raises its own error, after doing what it does until then.
        return model(*args, **kwargs)


def _any_requires_grad(*groups: Iterable[torch.Tensor]) -> bool:
    return any(tensor.requires_grad for tensor in itertools.chain(*groups))


class Compiled(torch.nn.Module):
    """What `wick.compile` returns. Attributes that it lacks are those of `module`."""

    __module__ = "wick"
    module: torch.nn.Module

    def __init__(self, model: torch.nn.Module, options: dict[str, Any]) -> None:
        super().__init__()
        vars(self).update(_cache=_Cache(options), training=model.training)
        self.add_module("module", model)

    @property
    def programs(self) -> list[Program]:
        """Those that it keeps, from the most recently used."""
        return [entry.program for entry in vars(self)["_cache"].entries]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["_cache"].call(self.module, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        model = vars(self).get("_modules", {}).get("module")
        if model is None or name.startswith("__"):
            raise AttributeError(name)
        return model if name == "module" else getattr(model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name == "module":
            super().__setattr__(name, value)
        else:
            setattr(self.module, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.module, name)


def compile(
    model: torch.nn.Module,
    *,
    pipeline: StrPath | None = None,
    constants: Iterable[str] = (),
    allow_python: bool = False,
    leaves: Iterable[Any] = (),
    max_programs: int = 8,
) -> Compiled:
    """Wraps a model so that its calls run as programs, which are captured as needed.

    Before each call it checks that a program still matches the model. It captures
    another if none does, if none takes the arguments, or if a guard fails. The model
    keeps its weights and its state, and gets its gradients.

    Args:
        model: The module, which may go on changing.
        pipeline: Passes to run on each program, as for `Program.run_passes`.
        constants: As for `capture`.
        allow_python: As for `capture`.
        leaves: As for `capture`.
        max_programs: How many to keep. The least recently used one makes room.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"wick.compile takes an nn.Module, not a {type(model).__name__}"
        )
    if max_programs < 1:
        raise ValueError("max_programs must be at least 1")
    options = {
        "pipeline": pipeline,
        "constants": _capture.as_list(constants, "constants"),
        "allow_python": allow_python,
        "leaves": _capture.as_list(leaves, "leaves"),
        "max_programs": max_programs,
    }
    return Compiled(model, options)
