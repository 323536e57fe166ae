"""Installs conda-forge packages where no conda client is on PATH.

Usage: rattler_install.py PREFIX SPEC...
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    print("Solving", flush=True)
    virtual_packages = rattler.VirtualPackage.detect()
    # Given as plain strings, specs would be read by stricter rules than conda's.
    parsed = [rattler.MatchSpec(spec, strict=False) for spec in specs]
    records = await rattler.solve(
        ["conda-forge"], parsed, virtual_packages=virtual_packages
    )
    print(f"Fetching and linking {len(records)} packages", flush=True)
    await rattler.install(records, prefix, show_progress=True)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
