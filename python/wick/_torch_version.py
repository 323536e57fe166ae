"""Refuses a torch that the binaries were not built for. It imports nothing of either,
since the command's launcher runs this file too.
"""


def find_mismatch(built_for: str, installed: str) -> str | None:
    """What to tell the user, if the two differ in more than the patch number."""
    series = built_for.split(".")[:2]
    if installed.split(".")[:2] == series:
        return None
    return (
        f"this build of wick needs torch {'.'.join(series)}, but torch {installed} is "
        f"installed\n  fix:  pip install 'torch=={'.'.join(series)}.*'; or build wick "
        f"for your torch, with WICK_TORCH_VERSION={installed.partition('+')[0]} set "
        "for pip install --no-cache-dir"
    )
