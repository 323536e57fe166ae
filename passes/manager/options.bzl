"""Compiles the options of a pass, in this workspace or another."""

load("//third_party:proto.bzl", "proto_cc_library")

def pass_options(name, src, **kwargs):
    """A C++ library for a .proto file that extends wick.PassOptions.

    Its header goes by its bare name too, unless `includes` is given.

    Args:
      name: The library's name.
      src: The .proto file, in this package.
      **kwargs: Passed to cc_library.
    """
    kwargs.setdefault("includes", ["."] if native.package_name() else [])
    proto_cc_library(
        name = name,
        src = src,
        imports = [Label("//passes/manager:pipeline.proto")],
        deps = [Label("//passes/manager:pipeline_cc_proto")],
        **kwargs
    )
