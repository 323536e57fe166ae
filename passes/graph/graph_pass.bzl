"""Declares a graph pass and its test."""

load("//passes/manager:pass.bzl", "declare_pass")

def graph_pass(name, has_options = False, deps = []):
    """The public library NAME from NAME.h and NAME.cc, and a test from NAME_test.cc.

    Args:
      name: The pass's name.
      has_options: Whether NAME.proto defines options for it.
      deps: What it needs beyond the IR and the registry.
    """
    declare_pass(
        name = name,
        has_options = has_options,
        deps = deps,
        test_deps = [Label("//passes/manager:testing")],
    )
