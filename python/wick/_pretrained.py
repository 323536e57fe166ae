"""Loads a model from the Hugging Face hub, and makes up an example for it."""

import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from wick._errors import Error

_NOTHING: Mapping[str, Any] = types.MappingProxyType({})


class Source(NamedTuple):
    model: torch.nn.Module
    args: Sequence[Any] | torch.Tensor = ()
    kwargs: Mapping[str, Any] = _NOTHING
    metadata: Mapping[str, Any] = _NOTHING


def _from_timm(name: str) -> Source:
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    return Source(model, (torch.randn(2, *model.pretrained_cfg["input_size"]),))


def _example_for(model: Any) -> dict[str, Any]:
    config = model.config
    example = {}
    if model.main_input_name == "input_ids":
        ids = torch.randint(config.get_text_config().vocab_size, (2, 8))
        example = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if config.is_encoder_decoder:
            example["decoder_input_ids"] = ids[:, :5].clone()
    elif model.main_input_name == "pixel_values":
        side = getattr(config, "image_size", 224)
        size = (side, side) if isinstance(side, int) else side
        channels = getattr(config, "num_channels", 3)
        example = {"pixel_values": torch.randn(2, channels, *size, dtype=model.dtype)}
    return example


def _from_transformers(name: str, config: Any) -> Source:
    import transformers

    config.use_cache = False
    architecture = (config.architectures or ["AutoModel"])[0]
    kind = getattr(transformers, architecture, transformers.AutoModel)
    model = kind.from_pretrained(name, config=config).eval()
    labels = [label for _, label in sorted((config.id2label or {}).items())]
    has_labels = any(not label.startswith("LABEL_") for label in labels)
    return Source(
        model, (), _example_for(model), {"labels": labels} if has_labels else {}
    )


def load_pretrained(name: str) -> Source:
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise Error(f"cannot load the model '{name}': {error}") from None
    torch.manual_seed(0)
    if config.model_type == "timm_wrapper":
        return _from_timm(name)
    return _from_transformers(name, config)
