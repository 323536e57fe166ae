"""Architectures from timm and torchvision: the smallest of each source module."""

import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

import timm
import torch
import torchvision
from subject import (
    BATCH_SIZES,
    Call,
    Recipe,
    Subject,
    first_that_works,
    images,
    subject_of,
)

_TIMM_IN_ZOO = {"eva", "nfnet", "regnet"}
_TORCHVISION_IN_ZOO = {
    "convnext",
    "detection.faster_rcnn",
    "detection.retinanet",
    "detection.ssd",
    "mobilenetv3",
    "resnet",
    "segmentation.deeplabv3",
    "swin_transformer",
    "vision_transformer",
}
_SIZE_WORDS = [
    *("atto", "femto", "pico", "nano", "xxs", "xxsmall", "xs", "xsmall"),
    *("tiny", "ti", "t", "mini", "small", "s"),
]


def _smallest(names: list[str]) -> str:
    """Going by its name: by a word for its size, and then by its numbers."""

    def size(name: str) -> tuple[int, list[float], str]:
        words = re.split(r"[_\d]+", name)
        ranks = [_SIZE_WORDS.index(word) for word in words if word in _SIZE_WORDS]
        numbers = [float(digits) for digits in re.findall(r"\d+", name)]
        return min(ranks, default=len(_SIZE_WORDS)), numbers, name

    return min(names, key=size)


def timm_registry() -> list[str]:
    modules = sorted(set(timm.list_modules()) - _TIMM_IN_ZOO)
    return [_smallest(timm.list_models(module=module)) for module in modules]


def torchvision_registry() -> list[str]:
    families: dict[str, list[str]] = {}
    for name in torchvision.models.list_models():
        module = torchvision.models.get_model_builder(name).__module__
        families.setdefault(module.removeprefix("torchvision.models."), []).append(name)
    return [
        _smallest(names)
        for family, names in sorted(families.items())
        # Unless they are converted, the quantizable models repeat the plain ones.
        if family not in _TORCHVISION_IN_ZOO and not family.startswith("quantization.")
    ]


def _recipes(
    sides: list[int], frames: tuple[int, ...] = (), count: int = 1, listed: bool = False
) -> Iterator[Recipe]:
    def draw(sizes: list[tuple[int, int]], index: int) -> Call:
        shape = BATCH_SIZES[index], 3, *frames, *sizes[index]
        batches = [images(*shape) for _ in range(count)]
        if listed:  # A list's length is part of a call's form, so it stays the same.
            return ([images(1, *shape[1:])[0].sigmoid() for _ in range(2)],), {}
        return tuple(batches), {}

    for side in sides:
        sizes = [(side, side), (side + 32, side + 64), (side + 64, side)]
        yield Recipe(f"images from {side} up", functools.partial(draw, sizes))
        sizes = [(side, side)] * 3
        yield Recipe(f"images of {side}", functools.partial(draw, sizes))


def build_timm(name: str) -> Subject:
    def build(side: int | None, **options: Any) -> Subject:
        model = timm.create_model(name, num_classes=10, **options)
        usual = model.pretrained_cfg["input_size"][-1]
        return subject_of(model, _recipes([side] if side else [64, usual]))

    attempts = [functools.partial(build, None)]
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        attempts[:0] = [
            functools.partial(build, 64, img_size=64, dynamic_img_size=True),
            functools.partial(build, 64, img_size=64),
        ]
    return first_that_works(attempts)


def build_torchvision(name: str) -> Subject:
    builder = torchvision.models.get_model_builder(name)
    task = builder.__module__.split(".")[2]
    options: dict[str, Any] = {}
    if "weights_backbone" in inspect.signature(builder).parameters:
        options["weights_backbone"] = None
    if task == "detection":
        options |= {"min_size": 64, "max_size": 128, "num_classes": 3}
        options |= {"rpn_post_nms_top_n_test": 16, "box_detections_per_img": 4}
    elif task != "optical_flow":
        options["num_classes"] = 10
    torch.manual_seed(0)
    recipes = _recipes(
        [64] if task == "video" else [64, 128, 224],
        frames=(16,) if task == "video" else (),
        count=2 if task == "optical_flow" else 1,
        listed=task == "detection",
    )
    return subject_of(builder(**options), recipes)
