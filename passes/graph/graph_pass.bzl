"""Declares a graph pass and its test."""

load("//passes/manager:pass.bzl", "declare_pass")

def graph_pass(name, has_options = False, deps = [], parts = []):
    """The public library NAME from NAME.h and NAME.cc, and a test from NAME_test.cc.

    Args:
      name: The pass's name.
      has_options: Whether NAME.proto defines options for it.
      deps: What it needs beyond the IR and the registry.
      parts: The stems of its private headers and their sources.
    """
    declare_pass(
        name = name,
        has_options = has_options,
        deps = deps,
        parts = parts,
        test_deps = [Label("//passes/manager:testing")],
    )
