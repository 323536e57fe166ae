"""Declares a fuzzer."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

def fuzzer(name, deps, inputs = []):
    """NAME_fuzzer, for --config=asan, and NAME_test, which replays inputs/NAME.

    Args:
      name: The stem of its source.
      deps: What that needs.
      inputs: Further files for the test.
    """
    cc_library(
        name = name,
        testonly = True,
        srcs = [name + ".cc"],
        deps = deps + [":harness"],
        alwayslink = True,
    )
    cc_binary(
        name = name + "_fuzzer",
        testonly = True,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name],
    )
    inputs = inputs + native.glob(["inputs/%s/*" % name])
    cc_test(
        name = name + "_test",
        size = "small",
        data = inputs,
        env = {"INPUTS": " ".join(["$(rootpaths %s)" % file for file in inputs])},
        deps = [name, ":replay"],
    )
