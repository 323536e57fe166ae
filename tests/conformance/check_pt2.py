"""Judges torch.export's files of a folder, against must_pass_pt2.txt.

Each model is exported once, and its file is judged with and without `optimize`. The
small cases are all tried, and also after decomposing; of the zoo, only the listed ones.

Usage: check_pt2.py FOLDER
"""

import functools
import pathlib
import sys
import tempfile
import warnings

import torch

import wick

HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE))
import run  # noqa: E402

# These keep state in plain attributes, of which export leaves no trace in its file.
EXPORT_IS_WRONG = {"cases/state/kv_cache", "cases/state/step_counter"}


def save(folder, decompose, module, args, kwargs):
    exported = run.exported(module, args, kwargs)
    torch.export.save(exported, folder / "plain.pt2")
    if decompose:
        torch.export.save(exported.run_decompositions(), folder / "decomposed.pt2")


def load(path, save_once, module, args, kwargs, pipeline):
    if not any(path.parent.iterdir()):
        save_once(module, args, kwargs)
    return wick.load(path).run_passes(pipeline)


def judge(file, decompose):
    """Yields each verdict with its reason, up to the first that is no pass."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        save_once = functools.partial(save, folder, decompose)
        for form in ("plain", "decomposed") if decompose else ("plain",):
            run.TOOLS[form] = functools.partial(load, folder / f"{form}.pt2", save_once)
            for pipeline in ("none", "optimize"):
                verdict, reason, _ = run.judge(file, form, pipeline)
                yield verdict, f"{form}, {pipeline}: {reason}"
                if verdict != "pass":
                    return


def main(folder):
    warnings.simplefilter("ignore")
    lines = (HERE / "must_pass_pt2.txt").read_text().splitlines()
    required = {line for line in lines if line.startswith(f"{folder}/")}
    names = set(required)
    if folder == "cases":
        files = (HERE / folder).rglob("*.py")
        names |= {str(file.relative_to(HERE).with_suffix("")) for file in files}
    faults = []
    for name in sorted(names - EXPORT_IS_WRONG):
        *_, (verdict, reason) = judge(HERE / f"{name}.py", folder == "cases")
        if verdict == "pass" and name not in required:
            faults.append(f"{name} passes now: add it to must_pass_pt2.txt")
        elif verdict != ("pass" if name in required else "refused"):
            faults.append(f"{name}: {verdict} ({reason})")
    print("\n".join(faults))
    return 1 if faults or not required else 0


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.exit(main(*sys.argv[1:]))
