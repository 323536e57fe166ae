"""Declares an analysis and its test."""

load("//passes/manager:pass.bzl", "declare_pass")

def analysis(name, deps = [], parts = []):
    """The public library NAME from NAME.h, NAME.cc and NAME.proto, and a test from NAME_test.cc.

    Args:
      name: The analysis's name.
      deps: What it needs beyond the IR, the report and the registry.
      parts: The stems of its private headers and their sources.
    """
    declare_pass(
        name = name,
        has_options = True,
        deps = deps + [Label("//passes/analysis:registry")],
        parts = parts,
        test_deps = [Label("//passes/analysis:testing")],
    )
