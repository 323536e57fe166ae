"""Runs clang-tidy on each C++ source as a Bazel action, so that verdicts are cached."""

load("@conda//:defs.bzl", "PREFIX")
load("@conda_linters//:defs.bzl", "LINTERS")

_TARGET = "x86_64-conda-linux-gnu"

# buildifier: disable=native-cc-info
def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    context = target[CcInfo].compilation_context
    if getattr(ctx.rule.attr, "implementation_deps", []):
        # buildifier: disable=native-cc-common
        context = cc_common.merge_compilation_contexts(compilation_contexts = [context] + [
            dep[CcInfo].compilation_context
            for dep in ctx.rule.attr.implementation_deps
        ])
    sources = ctx.rule.files.srcs if hasattr(ctx.rule.files, "srcs") else []

    flags = ctx.actions.args()
    flags.add_all(["-std=c++20", "-DNDEBUG", "--target=" + _TARGET, "--gcc-toolchain=" + PREFIX])
    flags.add("--sysroot=%s/%s/sysroot" % (PREFIX, _TARGET))
    flags.add_all(context.defines, format_each = "-D%s")
    flags.add_all(target[CcInfo].compilation_context.local_defines, format_each = "-D%s")
    flags.add_all(context.quote_includes, before_each = "-iquote")
    flags.add_all(context.system_includes, before_each = "-isystem")

    stamps = []
    for source in sources:
        if source.extension != "cc" or not source.is_source:
            continue
        stamp = ctx.actions.declare_file("%s.%s.tidy" % (target.label.name, source.basename))
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [stamp],
            # It counts aloud even the warnings that it hides, so speak only on failure.
            command = '"$@" >{0} 2>&1 || {{ cat {0}; exit 1; }}'.format(stamp.path),
            arguments = [LINTERS + "/bin/clang-tidy", "--quiet", source.path, "--", flags],
            mnemonic = "ClangTidy",
            progress_message = "Running clang-tidy on " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
