"""Compiles the options of a pass, in this workspace or another."""

load("//third_party:proto.bzl", "proto_cc_library")

def pass_options(name, src, **kwargs):
    """A C++ library for a .proto file that extends wick.PassOptions.

    Args:
      name: The library's name.
      src: The .proto file, in this package.
      **kwargs: Passed to cc_library.
    """
    proto_cc_library(
        name = name,
        src = src,
        imports = [Label("//passes/manager:pipeline.proto")],
        deps = [Label("//passes/manager:pipeline_cc_proto")],
        **kwargs
    )
