"""Loads a model from the Hugging Face hub or from a folder, with or without weights."""

import contextlib
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from wick._errors import Error
from wick._transformers.inputs import default_names
from wick._weights.meta_parameters import parameters_on_meta

_NOTHING: Mapping[str, Any] = types.MappingProxyType({})


class Source(NamedTuple):
    model: torch.nn.Module
    args: Sequence[Any] | torch.Tensor = ()
    kwargs: Mapping[str, Any] = _NOTHING
    metadata: Mapping[str, Any] = _NOTHING
    input_names: list[str] | None = None


def _from_timm(name: str, has_weights: bool) -> Source:
    import timm

    with contextlib.nullcontext() if has_weights else parameters_on_meta():
        model = timm.create_model(f"hf-hub:{name}", pretrained=has_weights).eval()
    return Source(model, (torch.randn(2, *model.pretrained_cfg["input_size"]),))


def _input_names_of(model: Any) -> list[str] | None:
    """Text comes in padded batches, so it gets its mask."""
    takes_mask = "attention_mask" in inspect.signature(model.forward).parameters
    choices = default_names(model)
    if model.main_input_name != "input_ids" or not takes_mask:
        return None
    return [*choices[0], "attention_mask"]


def _from_transformers(name: str, config: Any, has_weights: bool) -> Source:
    import transformers

    config.use_cache = False
    architecture = (config.architectures or ["AutoModel"])[0]
    kind = getattr(transformers, architecture, transformers.AutoModel)
    if has_weights:
        model = kind.from_pretrained(name, config=config)
    else:
        build = getattr(kind, "from_config", None) or kind._from_config
        with torch.device("meta"):
            model = build(config, dtype=config.dtype)
    labels = [label for _, label in sorted((config.id2label or {}).items())]
    has_labels = any(not label.startswith("LABEL_") for label in labels)
    metadata = {"labels": labels} if has_labels else {}
    return Source(model.eval(), (), {}, metadata, _input_names_of(model))


def load_pretrained(name: str, has_weights: bool = True) -> Source:
    """Without weights, only the config is read."""
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise Error(f"cannot load the model '{name}': {error}") from None
    torch.manual_seed(0)
    if config.model_type == "timm_wrapper":
        return _from_timm(name, has_weights)
    return _from_transformers(name, config, has_weights)
