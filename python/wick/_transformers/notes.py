"""Notes how the library stores a model, for `ir/checkpoint` to go by."""

import collections
import contextlib
import copy
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from wick._transformers.models import is_pretrained

# A key and its parts, as ir/checkpoint/stored_forms.h describes them.
_Form = tuple[str, list[Any]]


class _Steps(NamedTuple):
    renames: list[Any]
    converters: list[Any]  # They rearrange numbers too.

    def converter_for(self, pattern: str) -> Any:
        return next(x for x in self.converters[::-1] if pattern in x.source_patterns)


class _KeepingViews(torch.overrides.TorchFunctionMode):
    """So that the parts which are cut from a weight show where they lie in it."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.contiguous:
            return args[0]
        return function(*args, **(kwargs or {}))


class _Conversions:
    """The library's way from a checkpoint's names to a model's keys, and back."""

    def __init__(self, model: Any, keys: dict[str, Any], has_old_names: bool) -> None:
        from transformers import conversion_mapping, core_model_loading

        self._model, self._keys, self._library = model, keys, core_model_loading
        steps = conversion_mapping.get_model_conversion_mapping(
            model, add_legacy=has_old_names
        )
        self._forth = self._split(steps)
        self._back = self._split([step.reverse_transform() for step in steps[::-1]])

    def _split(self, steps: list[Any]) -> _Steps:
        renames = [x for x in steps if isinstance(x, self._library.WeightRenaming)]
        return _Steps(renames, [x for x in steps if x not in renames])

    def _load(self, name: str) -> tuple[str, str | None]:
        """The key, and the pattern of the converter that is on the way."""
        key, pattern = self._library.rename_source_key(
            name, *self._forth, self._model.base_model_prefix, self._keys
        )
        return key, pattern

    def is_misread(self, key: str) -> bool:
        """Whether a tensor under the model's own key would not be loaded as it is."""
        target, pattern = self._load(key)
        if target not in self._keys or pattern is None:
            return target in self._keys and target != key
        operations = self._forth.converter_for(pattern).operations
        # Such a one leaves a tensor alone if it has the right shape.
        is_idle = all(getattr(x, "check_dims", False) for x in operations)
        return target != key or not is_idle

    def forms(self) -> Iterator[_Form]:
        """Those that differ from a weight under its key, and that views describe."""
        sources: dict[str, dict[str, str]] = collections.defaultdict(dict)
        for key in self._keys:
            name, pattern = self._library.rename_source_key(
                key, *self._back, reverse=True
            )
            if pattern is not None:
                sources[name][key] = pattern
            elif name != key and self._load(name) == (key, None):
                yield key, [name]
        for name, patterns in sources.items():
            # The weight is then missing from a checkpoint that needs this conversion.
            with contextlib.suppress(Exception):
                yield from self._rearranged(name, patterns)

    def _rearranged(self, name: str, patterns: dict[str, str]) -> Iterator[_Form]:
        weights = {k: torch.empty(self._keys[k].shape, device="meta") for k in patterns}
        stored = self._convert(self._back, name, weights, patterns)
        (key, weight), *others = weights.items()
        if not others and all(
            part._base is weight and self._load(own)[0] == key
            for own, part in stored.items()
        ):
            yield key, [_view(own, "part", x, x.shape) for own, x in stored.items()]
        elif len(stored) == 1:
            whole = torch.empty(stored[name].shape, device="meta")
            first, pattern = self._load(name)
            cut = self._convert(self._forth, first, {name: whole}, {name: pattern})
            for key, part in cut.items():
                if part._base is whole and part.shape == weights[key].shape:
                    yield key, [_view(name, "whole", part, whole.shape)]

    def _convert(
        self,
        steps: _Steps,
        target: str,
        tensors: dict[str, torch.Tensor],
        patterns: Mapping[str, Any],
    ) -> dict[str, torch.Tensor]:
        converter = copy.deepcopy(steps.converter_for(next(iter(patterns.values()))))
        for name, tensor in tensors.items():
            converter.add_tensor(target, name, patterns[name], tensor)
        with _KeepingViews():
            made = converter.convert(
                target, model=self._model, config=self._model.config
            )
        return {k: x[0] if isinstance(x, list) else x for k, x in made.items()}


def _view(name: str, role: str, view: torch.Tensor, sizes: torch.Size) -> list[Any]:
    return [name, role, view.storage_offset(), list(sizes), list(view.stride())]


def _stored_forms(model: Any, start: str) -> Iterator[list[Any]]:
    keys: dict[str, Any] = dict(model.named_parameters(remove_duplicate=False))
    keys |= model.named_buffers(remove_duplicate=False)
    present = _Conversions(model, keys, has_old_names=False)
    yield from ([start + key] for key in keys if present.is_misread(key))
    seen = set()
    old = _Conversions(model, keys, has_old_names=True)
    for key, parts in itertools.chain(present.forms(), old.forms()):
        named = [start + x if type(x) is str else [start + x[0], *x[1:]] for x in parts]
        if (mark := (key, str(parts[0]))) not in seen:
            seen.add(mark)
            yield [start + key, *named]


def _config_text(model: Any) -> str:
    config = json.loads(model.config.to_json_string())
    # A subclass of the user's own is no name that a loader could look up.
    package = type(model.config).__module__.partition(".")[0]
    kinds = (x for x in type(model).__mro__ if x.__module__.startswith(package))
    config["architectures"] = [next(kinds, type(model)).__name__]
    config["dtype"] = str(model.dtype).removeprefix("torch.")
    return json.dumps(config, separators=(",", ":"))


def _outermost(module: torch.nn.Module, start: str) -> Iterator[tuple[str, Any]]:
    if is_pretrained(module):
        yield start, module
        return
    for name, child in module.named_children():
        yield from _outermost(child, f"{start}{name}.")


def notes_on(model: torch.nn.Module) -> dict[str, Any]:
    """Metadata for its program, if it is one of the library's models or wraps one."""
    found = list(_outermost(model, ""))
    if len(found) != 1:
        return {}
    ((start, inner),) = found
    base = f"{inner.base_model_prefix}."
    prefixes = [[start, ""], [start + base, ""], [start, base]]
    notes: dict[str, Any] = {"wick.stored_prefixes": prefixes}
    # A capture does not depend on these, and another version may lack the functions.
    with contextlib.suppress(Exception):
        if not start:
            notes["wick.config"] = _config_text(inner)
    with contextlib.suppress(Exception):
        notes["wick.stored_forms"] = list(_stored_forms(inner, start))
    return notes
