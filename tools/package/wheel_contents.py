"""Lays out the built parts of the wheel, as they will be in site-packages."""

import shutil

from bundling import Bundle
from request import Request


def main() -> None:
    request = Request.from_command_line()
    package = request.out / "wick"
    bundle = Bundle(request, package / "_libraries", shares_abseil=False)
    bundle.add_binary(request.file("extension"), package / "_C.so")
    bundle.add_binary(request.file("command"), package / "_bin/wick")
    bundle.finish(libtorch=request.out / "torch/lib")
    bundle.write_notices(package / "_libraries/NOTICE")
    shutil.copyfile(request.file("facts"), package / "_build.py")


if __name__ == "__main__":
    main()
