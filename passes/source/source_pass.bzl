"""Declares a source pass and its test."""

load("//passes/manager:pass.bzl", "declare_pass")

def source_pass(name, has_options = False, deps = [], test_deps = []):
    """The public library NAME from NAME.h and NAME.cc, and a test from NAME_test.cc.

    Args:
      name: The pass's name.
      has_options: Whether NAME.proto defines options for it.
      deps: What it needs beyond the syntax tree and the registry.
      test_deps: What its test needs beyond the pass and the test helper.
    """
    declare_pass(
        name = name,
        has_options = has_options,
        deps = deps + [Label("//ir/syntax")],
        test_deps = test_deps + [Label("//passes/manager:source_testing")],
    )
