"""Captures a model that is on the meta device, as if it were on a real one."""

import contextlib
import itertools
from collections.abc import Iterator

import torch
from torch.utils._device import DeviceContext

from wick import _C
from wick._capturing import Settings, capture_methods
from wick._errors import CaptureError
from wick._example import Example
from wick._isolation import isolated
from wick._lazy_layers import find_lazy_weights
from wick._memory.forms import path_of
from wick._program import Program
from wick._recording import Method
from wick._snapshot import Snapshot
from wick._weights import made_up
from wick._weights.blank_buffers import compute_blank_buffers

_UNBOUND = "the model was captured on the meta device, without its weights"
_OUT_OF_REACH = (
    "The model holds a tensor on the meta device where capture cannot replace it, as "
    "in a tuple; keep it in a list or an attribute."
)


def _weights_of(model: torch.nn.Module) -> Iterator[torch.Tensor]:
    return itertools.chain(model.parameters(), model.buffers())


def is_on_meta(model: torch.nn.Module) -> bool:
    """Also if only a part of it is."""
    return any(weight.is_meta for weight in _weights_of(model))


@contextlib.contextmanager
def _outside_meta_scope() -> Iterator[None]:
    """For a capture that is still inside `with torch.device("meta")`."""
    mode = torch.overrides._get_current_function_mode()
    if isinstance(mode, DeviceContext) and mode.device.type == "meta":
        with torch.overrides._pop_mode_temporarily():
            yield
    else:
        yield


def _device_for(model: torch.nn.Module, examples: list[Example]) -> torch.device:
    inputs = [tensor for example in examples for tensor in example.tensors()]
    devices = [x.device for x in (*inputs, *_weights_of(model)) if not x.is_meta]
    return next((d for d in devices if d.type != "cpu"), torch.device("cpu"))


def _require_no_lazy_layer(model: torch.nn.Module, method: Method) -> None:
    for name in find_lazy_weights(model):
        raise CaptureError(
            _C.diagnostic(
                f"self.{name} has no shape yet, and the model is on the meta device",
                method.locator.definition,
                "",
                "call the model once first, on inputs that are on meta too",
                "",
            )
        )


def capture_on_meta(
    model: torch.nn.Module,
    methods: list[Method],
    others: list[Example],
    settings: Settings,
) -> Program:
    """As `capture_methods`. What was on the meta device is unbound in the program."""
    _require_no_lazy_layer(model, methods[0])
    examples = [*(x for method in methods for x in method.examples), *others]
    device = _device_for(model, examples)
    stand_ins = made_up.StandIns(device)
    with isolated(), contextlib.ExitStack() as stack:
        stack.enter_context(_outside_meta_scope())
        before = Snapshot.of_model(model)
        stack.callback(before.restore)
        with torch.inference_mode(False):
            known = compute_blank_buffers(model, before, device)
            readings = before.with_tensors(
                lambda x: known[id(x)] if id(x) in known else stand_ins.for_weight(x)
            )
            for example in examples:
                example.replace_tensors(stand_ins.for_input)
        for place, value in readings.items():
            place.write(value)
        # A state starts from a copy, which only its name ties to the stand-in.
        ids = stand_ins.ids()
        after = Snapshot.of_model(model)
        held = after.held_tensors()
        paths = {path_of(held[key][0]) for key in ids & held.keys()}
        tensors = itertools.chain(model.named_parameters(), model.named_buffers())
        paths |= {key for key, tensor in tensors if id(tensor) in ids}
        with made_up.in_use():
            try:
                program = capture_methods(model, methods, others, settings)
            except RuntimeError as error:
                reached = after.reached()
                if any(isinstance(x, torch.Tensor) and x.is_meta for x in reached):
                    error.add_note(_OUT_OF_REACH)
                if _C.questions_left() > 0 or isinstance(error, CaptureError):
                    raise
                where = methods[0].locator.of_error(error)
                raise CaptureError(_C.diagnostic(str(error), where, "", "")) from None
    native = program._native
    starts = set(_C.starts_of_states(native).values())
    names = {
        name
        for name, weight in native.weights().items()
        if id(weight) in ids or (name in starts and name.partition("#")[0] in paths)
    }
    return Program(
        _C.without_weights(native, names),
        program._classes,
        program._named,
        _UNBOUND if settings.specialize else program._origin,
    )
