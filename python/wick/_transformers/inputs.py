"""Makes up example calls for one of the library's models, from names of inputs."""

import difflib
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick._isolation import forked
from wick._memory.memory import Memory
from wick._snapshot import Snapshot

# All unlike, and above one, so that the example is no special case.
_BATCH, _LENGTH, _TARGET_LENGTH, _CHOICES = 2, 7, 5, 3
_SIGNALS = ("pixel_values", "pixel_values_videos", "input_values", "input_features")
_LABELS = ("labels", "start_positions", "end_positions", "next_sentence_label")
_LAYOUTS, _KINDS_OF_LABELS = 3, 3


class _Example:
    """A config does not say all, so `layout` and `labels` each pick one guess."""

    def __init__(self, model: Any, names: list[str], layout: int, labels: int) -> None:
        self._model, self._names = model, names
        self._layout, self._labels = layout, labels
        self._random = torch.Generator().manual_seed(0)
        self._signal = next((name for name in _SIGNALS if name in names), None)
        self._has_text = "input_ids" in names or "inputs_embeds" in names
        has_choices = layout == 1 and not self._signal
        self._text = (_BATCH, *[_CHOICES] * has_choices, _LENGTH)
        self._target = (_BATCH, _TARGET_LENGTH)
        self._placeholders = 0
        self._makers: dict[str, Callable[[], torch.Tensor]] = {
            "input_ids": self._input_ids,
            "inputs_embeds": lambda: self._embeddings(self._text),
            "attention_mask": self._attention_mask,
            "token_type_ids": lambda: _full(self._text, 0),
            "position_ids": lambda: _positions(self._text),
            "cache_position": lambda: torch.arange(self._text[-1]),
            "decoder_input_ids": lambda: self._tokens(self._target),
            "decoder_inputs_embeds": lambda: self._embeddings(self._target),
            "decoder_attention_mask": lambda: _full(self._target, 1),
            "decoder_position_ids": lambda: _positions(self._target),
            "encoder_hidden_states": lambda: self._embeddings(self._target),
            "encoder_attention_mask": lambda: _full(self._target, 1),
            "global_attention_mask": lambda: (_positions(self._text) == 0).long(),
            "bbox": lambda: _full((*self._text, 4), 0),
            "pixel_values": lambda: self._floats(self._image_sizes(layout == 1)),
            "pixel_values_videos": lambda: self._floats(self._image_sizes(True)),
            "pixel_mask": lambda: _full((_BATCH, *self._image_sizes(False)[2:]), 1),
            "input_values": lambda: self._floats(self._audio_sizes()),
            "input_features": lambda: self._floats(self._audio_sizes()),
            **dict.fromkeys(_LABELS, lambda: _full((_BATCH,), 1)),
            "labels": self._make_labels,
        }

    def can_make(self, name: str) -> bool:
        return name in self._makers

    def make(self, names: list[str]) -> dict[str, torch.Tensor]:
        if {"input_ids", "pixel_values"} <= set(names):
            self._placeholders = self._count_placeholders()
            self._text = (_BATCH, _LENGTH + self._placeholders)
        device = self._model.device
        device = "cpu" if device.type == "meta" else device
        return {name: self._makers[name]().to(device) for name in names}

    def _setting(self, part: str, names: tuple[str, ...], default: Any) -> Any:
        config = self._model.config
        owners = getattr(config, part, None), getattr(config, "encoder", None), config
        values = (getattr(o, n, None) for o, n in itertools.product(owners, names))
        return next((x for x in values if x and type(x) in (int, list, tuple)), default)

    def _floats(self, sizes: tuple[int, ...]) -> torch.Tensor:
        return torch.randn(sizes, generator=self._random).to(self._model.dtype)

    def _tokens(self, sizes: tuple[int, ...]) -> torch.Tensor:
        """The first few are mostly special. A classifier may look for the end."""
        count = min(self._setting("text_config", ("vocab_size",), 16), 32)
        tokens = torch.randint(min(4, count - 1), count, sizes, generator=self._random)
        end = self._setting("text_config", ("eos_token_id",), None)
        if type(end) is int and end < self._setting("text_config", ("vocab_size",), 0):
            tokens[tokens == end] = (end + 1) % count
            tokens[..., -1] = end
        return tokens

    def _input_ids(self) -> torch.Tensor:
        tokens = self._tokens(self._text)
        if self._placeholders:
            image = self._model.config.image_token_id
            tokens[tokens == image] = abs(image - 1)
            tokens[:, : self._placeholders] = image
        return tokens

    @forked()
    def _count_placeholders(self) -> int:
        """The tokens that an image takes up, where its features go among the text."""
        model = self._model
        if getattr(model.config, "image_token_id", None) is None:
            return 0
        before = Snapshot.of_model(model)
        try:
            Memory(before).on_copies(True)
            with torch.no_grad():
                pixels = self._makers["pixel_values"]().to(model.device)
                features = model.get_image_features(pixels)
        finally:
            before.restore()
        return len(getattr(features, "pooler_output", features)[0])

    def _embeddings(self, sizes: tuple[int, ...]) -> torch.Tensor:
        try:
            width = self._model.get_input_embeddings().embedding_dim
        except (AttributeError, NotImplementedError):
            width = self._setting("text_config", ("hidden_size",), 1)
        return self._floats((*sizes, width))

    def _attention_mask(self) -> torch.Tensor:
        if self._has_text or self._signal not in ("input_values", "input_features"):
            return _full(self._text, 1)
        return _full((_BATCH, self._audio_sizes()[1 if self._layout == 1 else -1]), 1)

    def _image_sizes(self, is_video: bool) -> tuple[int, ...]:
        side = self._setting("vision_config", ("image_size", "crop_size"), 224)
        sides = (side, side) if isinstance(side, int) else tuple(side)
        channels = self._setting("vision_config", ("num_channels",), 3)
        frames = self._setting("vision_config", ("num_frames", "frames_per_clip"), 2)
        return (_BATCH, *[frames] * is_video, channels, *sides)

    def _audio_sizes(self) -> tuple[int, ...]:
        names = "num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel"
        bins = self._setting("audio_config", names, None)
        if bins is None and self._signal == "input_values":
            channels = self._setting("audio_config", ("audio_channels",), 1)
            return (_BATCH, *[channels] * (self._layout > 0), 4000)
        if self._layout == 1:
            return (
                _BATCH,
                self._setting("audio_config", ("max_length",), 96),
                bins or 80,
            )
        positions = self._setting("audio_config", ("max_source_positions",), 48)
        return _BATCH, bins or 80, 2 * positions if self._layout == 0 else 96

    def _make_labels(self) -> torch.Tensor:
        """One for each token, for each row, or for each pixel."""
        config = self._model.config
        # A regression would broadcast a label for each token, so it comes first.
        if self._labels == (1 if config.num_labels == 1 else 0):
            is_aligned = self._has_text and not config.is_encoder_decoder
            return _full(self._text if is_aligned else self._target, 1)
        if self._labels == 2:
            return _full((_BATCH, *self._image_sizes(False)[2:]), 1)
        problem = getattr(config, "problem_type", None)
        if config.num_labels == 1:
            return self._floats((_BATCH,))
        if problem in ("regression", "multi_label_classification"):
            return self._floats((_BATCH, config.num_labels)).sigmoid()
        return _full((_BATCH,), 1)


def _full(sizes: tuple[int, ...], value: int) -> torch.Tensor:
    return torch.full(sizes, value)


def _positions(sizes: tuple[int, ...]) -> torch.Tensor:
    return torch.arange(sizes[-1]).expand(sizes).clone()


def default_names(model: Any) -> list[list[str]]:
    """Its main input, and then with what else it may be unable to do without."""
    main = model.main_input_name
    names = [main] if isinstance(main, str) else list(main)
    parameters = inspect.signature(model.forward).parameters
    names += [
        name
        for name, each in parameters.items()
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
        if name not in names
    ]
    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters:
        names.append("decoder_input_ids")
    more = [x for x in ("input_ids", *_SIGNALS) if x in parameters and x not in names]
    return [names, *([*names, name] for name in more)]


def check_names(model: Any, names: list[str], given: set[str]) -> None:
    parameters = inspect.signature(model.forward).parameters
    known = [k for k, x in parameters.items() if x.kind is not x.VAR_KEYWORD]
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, 1)
            hint = f"did you mean '{nearest[0]}'? " if nearest else ""
            raise ValueError(
                f"{type(model).__name__} has no input {name!r}; {hint}it takes "
                + ", ".join(known)
            )
        if name not in given and not _Example(model, names, 0, 0).can_make(name):
            raise ValueError(
                f"wick cannot make up '{name}'; give an example of it in kwargs"
            )


def guesses(
    model: Any, names: list[str], given: set[str]
) -> Iterator[Callable[[], dict[str, torch.Tensor]]]:
    """Each makes the named inputs that are not `given`. The likeliest come first."""
    missing = [name for name in names if name not in given]
    kinds = range(_KINDS_OF_LABELS if "labels" in missing else 1)
    for layout, labels in itertools.product(range(_LAYOUTS), kinds):
        yield lambda a=layout, b=labels: _Example(model, names, a, b).make(missing)  # type: ignore[misc]
