"""Notes how the library stores a model, for `ir/checkpoint` to go by."""

import copy
import json
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick._transformers.models import is_pretrained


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

    def __init__(self, model: Any, has_old_names: bool) -> None:
        from transformers import conversion_mapping, core_model_loading

        self._model, self._library = model, core_model_loading
        steps = conversion_mapping.get_model_conversion_mapping(
            model, add_legacy=has_old_names
        )
        self._forth = self._split(steps)
        self._back = self._split([step.reverse_transform() for step in steps[::-1]])

    def _split(self, steps: list[Any]) -> tuple[list[Any], list[Any]]:
        """Those that only rename, and those that rearrange numbers."""
        renames = [x for x in steps if isinstance(x, self._library.WeightRenaming)]
        return renames, [x for x in steps if x not in renames]

    def _converter(self, converters: list[Any], pattern: str) -> Any:
        return next(x for x in reversed(converters) if pattern in x.source_patterns)

    def _load(self, name: str, keys: dict[str, Any]) -> tuple[str, str | None]:
        prefix = self._model.base_model_prefix
        key, pattern = self._library.rename_source_key(name, *self._forth, prefix, keys)
        return key, pattern

    def is_misread(self, key: str, keys: dict[str, Any]) -> bool:
        """Whether a tensor under the model's own key would not be loaded as it is."""
        target, pattern = self._load(key, keys)
        if target not in keys or pattern is None:
            return target in keys and target != key
        operations = self._converter(self._forth[1], pattern).operations
        # Such a one leaves a tensor alone if it has the right shape.
        is_idle = all(getattr(x, "check_dims", False) for x in operations)
        return target != key or not is_idle

    def parts_of(self, key: str, keys: dict[str, Any]) -> list[Any]:
        """Nothing if the stored tensors are no views of the weight."""
        name, pattern = self._library.rename_source_key(key, *self._back, reverse=True)
        if pattern is None:
            is_other = name != key and self._load(name, keys) == (key, None)
            return [name] if is_other else []
        converter = copy.deepcopy(self._converter(self._back[1], pattern))
        whole = torch.empty(keys[key].shape, device="meta")
        converter.add_tensor(name, key, pattern, whole)
        try:
            with _KeepingViews():
                parts = converter.convert(
                    name, model=self._model, config=self._model.config
                )
        except Exception:  # As when it needs other weights too.
            return []
        views = {k: x[0] if isinstance(x, list) else x for k, x in parts.items()}
        if len(converter.source_patterns) > 1 or not all(
            view._base is whole and self._load(part, keys)[0] == key
            for part, view in views.items()
        ):
            return []
        return [
            [part, view.storage_offset(), list(view.shape), list(view.stride())]
            for part, view in views.items()
        ]


def _stored_forms(model: Any, start: str) -> Iterator[list[Any]]:
    keys: dict[str, Any] = dict(model.named_parameters(remove_duplicate=False))
    keys |= model.named_buffers(remove_duplicate=False)
    present, old = _Conversions(model, False), _Conversions(model, True)
    for key in keys:
        if present.is_misread(key, keys):
            yield [start + key]
        forms = [present.parts_of(key, keys)]
        if not forms[0] or isinstance(forms[0][0], str):
            forms += [x for x in [old.parts_of(key, keys)] if x not in forms]
        for parts in filter(None, forms):
            named = [
                start + x if isinstance(x, str) else [start + x[0], *x[1:]]
                for x in parts
            ]
            yield [start + key, *named]


def _config_text(model: Any) -> str:
    config = json.loads(model.config.to_json_string())
    library_classes = (
        kind for kind in type(model).__mro__ if kind.__module__ != "__main__"
    )
    config["architectures"] = [next(library_classes).__name__]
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
    try:
        if not start:
            notes["wick.config"] = _config_text(inner)
        notes["wick.stored_forms"] = list(_stored_forms(inner, start))
    except Exception:
        pass
    return notes
