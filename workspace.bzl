"""What another Bazel workspace calls to use wick."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load("//third_party:conda.bzl", "conda_environment", "conda_libraries")
load("//third_party:toolchain.bzl", "pinned_toolchain")

def _stub_impl(ctx):
    folder = ctx.path(Label("//third_party:BUILD.bazel")).dirname.get_child("stubs", ctx.name)
    for entry in folder.readdir():
        if entry.basename != "WORKSPACE":
            ctx.symlink(entry, entry.basename)

_stub = repository_rule(_stub_impl)

def wick_workspace(name = "wick", toolchain = True):
    """Declares the libraries that wick needs. Each is installed on first use.

    Args:
      name: Unused.
      toolchain: Whether to build all C++ with the compiler that wick pins. Another
        must be GCC 15, with -std=c++20.
    """
    _ = name  # @unused

    # They forward to Bazel's native rules. Declare the real ones first to have those.
    for rules in ["bazel_skylib", "rules_cc", "rules_python"]:
        maybe(_stub, name = rules)
    conda_libraries(name = "conda")
    for environment in ["graphviz", "wheels"]:
        conda_environment(name = environment, environment = environment)
    if toolchain:
        pinned_toolchain(name = "wick_gcc")
        native.register_toolchains("@wick_gcc//:toolchain")
