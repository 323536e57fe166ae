"""What the macros for graph passes and source passes share."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load(":options.bzl", "pass_options")

def declare_pass(name, has_options, deps, test_deps, parts = []):
    """The public library NAME from NAME.h and NAME.cc, and a test from NAME_test.cc.

    Args:
      name: The pass's name.
      has_options: Whether NAME.proto defines options for it.
      deps: What it needs beyond the registry.
      test_deps: What its test needs beyond the pass.
      parts: The stems of its private headers and their sources.
    """
    if has_options:
        pass_options(name = "options", src = name + ".proto", includes = [])
        deps = deps + [":options"]
    cc_library(
        name = name,
        srcs = [name + ".cc"] + [part + end for part in parts for end in [".cc", ".h"]],
        hdrs = [name + ".h"],
        visibility = ["//visibility:public"],
        deps = deps + [Label("//passes/manager:registry")],
        alwayslink = True,  # Pipelines find it by name, so no symbol refers to it.
    )
    cc_test(
        name = name + "_test",
        size = "small",
        srcs = [name + "_test.cc"],
        deps = [":" + name] + test_deps,
    )
