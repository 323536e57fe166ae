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


def _names_from_preprocessing(name: str) -> list[str]:
    """What the model's tokenizer or processor gives, if it has one that loads."""
    import transformers

    files = "preprocessor_config.json", "tokenizer_config.json"
    with contextlib.suppress(OSError, ValueError, ImportError, AttributeError):
        if any(
            transformers.utils.cached_file(
                name, file, _raise_exceptions_for_missing_entries=False
            )
            for file in files
        ):
            return list(
                transformers.AutoProcessor.from_pretrained(name).model_input_names
            )
    return []


def _input_names_of(model: Any, name: str) -> list[str]:
    """Batches come padded, and without their masks a model gives other results."""
    parameters = inspect.signature(model.forward).parameters
    names = default_names(model)[0]
    wanted = ["attention_mask"] * ("input_ids" in names) + ["pixel_mask"]
    wanted += [
        x
        for x in _names_from_preprocessing(name)
        if x in ("attention_mask", "token_type_ids")
    ]
    return list(dict.fromkeys(names + [x for x in wanted if x in parameters]))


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
    return Source(model.eval(), (), {}, metadata, _input_names_of(model, name))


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
