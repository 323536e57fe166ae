"""The Python half of `wick capture`, which has checked the flags already."""

import argparse
import contextlib
import importlib.util
import json
import os
import pathlib
import sys
import traceback
from typing import Any

import torch

import wick
from wick._pretrained import Source, load_pretrained
from wick._progress import is_terminal
from wick._transformers.models import is_pretrained


def _call_function(file: str, name: str, has_weights: bool) -> Source:
    path = pathlib.Path(file).resolve()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise wick.Error(f"there is no Python file '{file}'")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    if not callable(getattr(module, name, None)):
        raise wick.Error(f"'{file}' has no function '{name}'")
    with contextlib.nullcontext() if has_weights else wick.parameters_on_meta():
        made = getattr(module, name)()
    parts = made if isinstance(made, tuple) else (made,)
    if not 1 <= len(parts) <= 3 or not isinstance(parts[0], torch.nn.Module):
        raise wick.Error(
            f"{name}() must return model, (model, args) or (model, args, kwargs)"
        )
    return Source(*parts)


def _read_example(inputs: list[str]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for entry in inputs:
        name, _, file = entry.partition("=")
        if not file or pathlib.Path(entry).exists():
            name, file = "", entry
        try:
            if not file.endswith(".npy"):
                import safetensors.torch

                kwargs.update(safetensors.torch.load_file(file))
                continue
            import numpy

            array = numpy.load(file)
            tensor = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
        except Exception as error:
            raise wick.Error(f"cannot read '{file}': {error}") from None
        if name:
            kwargs[name] = tensor
        else:
            args.append(tensor)
    return args, kwargs


def _parse_scalar(entry: str) -> tuple[str, Any]:
    name, _, text = entry.partition("=")
    try:
        return name, json.loads(text.lower())
    except ValueError:
        return name, text


def _capture(options: argparse.Namespace) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    args, kwargs = _read_example(options.input)
    file, colon, function = options.source.rpartition(":")
    if colon:
        source = _call_function(file, function, not options.no_weights)
    elif options.source.endswith(".py"):
        raise wick.Error(
            f"name the function that builds the model: {options.source}:NAME"
        )
    else:
        source = load_pretrained(options.source, not options.no_weights)
    if options.input:
        source = source._replace(args=args, kwargs=kwargs, input_names=None)
    kwargs = dict(source.kwargs) | dict(map(_parse_scalar, options.arg))
    has_example = isinstance(source.args, torch.Tensor) or source.args or kwargs
    if not has_example and not is_pretrained(source.model):
        raise wick.Error(
            f"'{options.source}' comes with no example; give one with --input"
        )
    program = wick.capture(
        source.model, source.args, kwargs, input_names=source.input_names
    )
    program = program.with_metadata(**source.metadata)
    if options.pipeline:
        program = program.run_passes(options.pipeline)
    program.save(options.output)
    if is_terminal():
        hint = "" if options.pipeline else "; `wick opt` makes it fast"
        print(
            f"wrote {options.output}, which takes {', '.join(program.inputs)}{hint}",
            file=sys.stderr,
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="wick capture")
    parser.add_argument("source")
    parser.add_argument("--output", required=True)
    parser.add_argument("--input", action="append", default=[])
    parser.add_argument("--arg", action="append", default=[])
    parser.add_argument("--pipeline")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--no-weights", action="store_true")
    try:
        _capture(parser.parse_args())
    except (wick.Error, OSError) as error:
        has_colour = is_terminal() and not os.environ.get("NO_COLOR")
        print(
            "\x1b[1;31merror:\x1b[0m" if has_colour else "error:",
            error,
            file=sys.stderr,
        )
    except Exception:
        traceback.print_exc()  # From the user's own code, so its lines matter.
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
