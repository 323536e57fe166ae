"""Architectures from transformers: the base model of each type, made small."""

import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from subject import (
    BATCH_SIZES,
    Call,
    Recipe,
    Subject,
    first_that_works,
    images,
    require_small,
    subject_of,
)
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

_IN_ZOO = {"bert", "clip", "deberta-v2", "detr", "encodec", "gpt2", "llama", "llava"}
_IN_ZOO |= {"longformer", "mamba", "mistral", "mixtral", "qwen3", "reformer", "t5"}
_IN_ZOO |= {"switch_transformers", "vit", "vits", "whisper"}

_VOCABULARY = 128
# The first pattern that matches a setting's name gives its largest value.
_DEPTH_LIMITS = {
    r"vocab_size": _VOCABULARY,
    r"feat_extract_layers$|feature_layers$": 99,  # Lists of that length go with it.
    r"(shared|dense|nextn|mtp).*layers$|first_k_dense": 1,
    r"(^|_)n?(layers?|depth|depths|blocks)$": 2,
    r"experts_per_tok|top_?k$": 2,
    r"(^n|topk)_groups?$": 1,
    r"experts$": 4,
    r"sliding_window$|num_queries$": 8,
    r"^image_size$": 64,
}
_WIDTH_LIMITS = {
    r"(key_value|kv)_heads$": 2,
    r"heads?$": 4,
    r"rotary_dim$": 8,
    r"head_(dim|size)$|^d_(kv|head)$|kv_channels$|lora_rank$|state_size$|d_state$": 16,
    r"(hidden|intermediate|embed|embedding|ffn|proj|projection|output)_sizes?": 64,
    r"dims?$|(^|_)d_|n_embd|n_inner|channels$|width$|groups$": 64,
}
# Settings that a config works out again from the others, or does not take back.
_DERIVED = ("stage_names", "per_layer_config", "_name_or_path", "output_attentions")
_LENGTHS = (12, 19, 7)
_TEXT = ("input_ids", "decoder_input_ids")
_SIGNALS = ("pixel_values", "pixel_values_videos", "input_values", "input_features")

Settings = dict[str, Any]


def registry() -> list[str]:
    """Of the types that share a model class, the first stands for all."""
    taken = {MODEL_MAPPING_NAMES[name] for name in _IN_ZOO}
    names = []
    for name, kind in sorted(MODEL_MAPPING_NAMES.items()):
        if kind not in taken:
            taken.add(kind)
            names.append(name)
    return names


def _limited(name: str, value: Any, limits: dict[str, int]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_limited(name, item, limits) for item in value)
    if type(value) is not int:
        return value
    if re.search(r"token_(id|index)$|^(pad|bos|eos|unk|mask)_index$", name):
        return value if value < 3 else _VOCABULARY - 1 - value % 23
    matching = (most for pattern, most in limits.items() if re.search(pattern, name))
    return min(value, next(matching, value))


def _shrunk(settings: Settings, limits: dict[str, int]) -> Settings:
    depth = settings.get("num_hidden_layers", settings.get("num_layers"))
    small: Settings = {}
    for name, value in settings.items():
        if name in _DERIVED:
            continue
        if isinstance(value, dict):
            value = _shrunk(value, limits)
        elif isinstance(value, list) and len(value) == depth and len(value) > 4:
            # One entry for each layer. Keep two kinds of layer, if there are two.
            value = [value[0], next((v for v in value if v != value[0]), value[0])]
        small[name] = _limited(str(name), value, limits)
    if small.get("out_indices") and depth:
        small |= {"out_indices": None, "out_features": None}
    heads = "num_key_value_heads", "num_attention_heads"
    if settings.get(heads[0], 0) == settings.get(heads[1]):
        small[heads[0]] = small[heads[1]]
    return small


def _setting(config: Any, part: str, names: tuple[str, ...], default: int) -> int:
    owners = (
        getattr(config, part, None),
        getattr(config, "encoder_config", None),
        config,
    )
    for owner, name in itertools.product(owners, names):
        value = getattr(owner, name, None)
        if isinstance(value, int | list | tuple) and value:
            return value if isinstance(value, int) else int(value[0])
    return default


def _padding_mask(index: int, length: int) -> torch.Tensor:
    """The example has no padding, and the later calls have some."""
    kept = [length - index * (row + 1) for row in range(BATCH_SIZES[index])]
    return (torch.arange(length) < torch.tensor(kept)[:, None]).long()


def _signal(config: Any, name: str, index: int, step: int, layout: int) -> torch.Tensor:
    """`step` picks the sizes, and `layout` one of two orders of the dimensions."""
    batch = BATCH_SIZES[index]
    if name == "input_values" and not hasattr(config, "num_mel_bins"):
        return torch.randn(batch, *[1] * layout, 2000 + 700 * step)
    if name in ("input_values", "input_features"):
        names = "num_mel_bins", "feature_size", "feature_projection_input_dim"
        bins = _setting(config, "audio_config", (*names, "input_feat_per_channel"), 80)
        sizes = bins, 48 + 20 * step
        return torch.randn(batch, *(sizes[::-1] if layout else sizes))
    side = _setting(config, "vision_config", ("image_size", "crop_size"), 64)
    channels = _setting(config, "vision_config", ("num_channels",), 3)
    pixels = images(batch, channels, side + 32 * step, side + 64 * (step % 2))
    if not layout:
        return pixels
    frames = _setting(config, "vision_config", ("num_frames", "frames_per_clip"), 2)
    return torch.stack([pixels.roll(shift, -1) for shift in range(frames)], dim=1)


def _with_image_tokens(model: Any, kwargs: Settings) -> Settings:
    """Starts each row with a placeholder for each feature of its image."""
    features = model.get_image_features(kwargs["pixel_values"])
    count = len(getattr(features, "pooler_output", features)[0])
    pad = functools.partial(torch.nn.functional.pad, pad=(count, 0))
    return kwargs | {
        "input_ids": pad(kwargs["input_ids"], value=model.config.image_token_id),
        "attention_mask": pad(kwargs["attention_mask"], value=1),
    }


def _draw(model: Any, names: list[str], varies: bool, layout: int, index: int) -> Call:
    step = index if varies else 0
    kwargs: Settings = {}
    for name in names:
        if name in _SIGNALS:
            kwargs[name] = _signal(model.config, name, index, step, layout)
        else:
            length = _LENGTHS[index] - 3 * _TEXT.index(name)
            most = min(_setting(model.config, "text_config", ("vocab_size",), 99), 99)
            kwargs[name] = torch.randint(3, most, (BATCH_SIZES[index], length))
    takes_mask = "attention_mask" in inspect.signature(model.forward).parameters
    if "input_ids" in names and takes_mask:
        kwargs["attention_mask"] = _padding_mask(index, _LENGTHS[index])
    has_both = {"input_ids", "pixel_values"} <= kwargs.keys()
    if has_both and hasattr(model.config, "image_token_id"):
        kwargs = _with_image_tokens(model, kwargs)
    return (), kwargs


def _recipes(model: Any) -> Iterator[Recipe]:
    """With text and a signal first, and with changing sizes first."""
    parameters = inspect.signature(model.forward).parameters
    text = [name for name in _TEXT if name in parameters]
    for signal in (name for name in _SIGNALS if name in parameters):
        for varies, layout in itertools.product((True, False), (0, 1)):
            names = [*text, signal]
            yield Recipe(
                ", ".join(names) + ("" if varies else " of one size"),
                functools.partial(_draw, model, names, varies, layout),
            )
    if text:
        yield Recipe(", ".join(text), functools.partial(_draw, model, text, True, 0))


def build(name: str) -> Subject:
    def attempt(limits: dict[str, int]) -> Subject:
        kind = transformers.CONFIG_MAPPING[name]
        settings = _shrunk(kind().to_dict(), limits)

        def make() -> Any:
            config = kind.from_dict(settings)
            return transformers.AutoModel.from_config(config, dtype=torch.float32)

        with torch.device("meta"):
            require_small(make())
        model = make()
        for module in model.modules():  # torch.export cannot return a cache.
            if isinstance(
                getattr(module, "config", None), transformers.PreTrainedConfig
            ):
                module.config.use_cache = False
        return subject_of(model, _recipes(model))

    return first_that_works(
        functools.partial(attempt, limits)
        for limits in (_DEPTH_LIMITS | _WIDTH_LIMITS, _DEPTH_LIMITS)
    )
