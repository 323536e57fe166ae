"""What package.bzl hands to a script."""

import dataclasses
import json
import sys
from pathlib import Path


@dataclasses.dataclass
class Request:
    files: dict[str, list[Path]]  # By role.
    libraries: Path  # The environment that the binaries were linked in.
    out: Path
    torch: Path
    torch_version: str

    @staticmethod
    def from_command_line() -> "Request":
        given = json.loads(sys.argv[1])
        return Request(
            {role: list(map(Path, paths)) for role, paths in given["files"].items()},
            Path(given["libraries"]),
            Path(given["out"]),
            Path(given["torch"]),
            given["torch_version"],
        )

    def file(self, role: str) -> Path:
        (only,) = self.files[role]
        return only
