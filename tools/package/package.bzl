"""Runs one of the scripts that put a release together."""

load("@conda//:defs.bzl", "IS_RELEASE", "PREFIX", "TORCH_PREFIX", "TORCH_VERSION")
load("@packaging//:defs.bzl", PACKAGING = "PREFIX")

# buildifier: disable=native-cc-info
def _package_step_impl(ctx):
    if not IS_RELEASE:
        fail("a release is built against PyPI's torch: add --config=release")
    out = ctx.outputs.out or ctx.actions.declare_directory(ctx.label.name)
    files = {}
    for target, role in ctx.attr.files.items():
        files.setdefault(role, []).extend(target.files.to_list())
    if ctx.attr.headers_of:
        headers = ctx.attr.headers_of[CcInfo].compilation_context.headers.to_list()
        files["headers"] = [file for file in headers if not file.owner.workspace_name]
    request = {
        "files": {role: [file.path for file in own] for role, own in files.items()},
        "libraries": PREFIX,
        "out": out.path,
        "torch": TORCH_PREFIX,
        "torch_version": TORCH_VERSION,
    }
    ctx.actions.run(
        inputs = [file for own in files.values() for file in own] + ctx.files._parts + [ctx.file.script],
        outputs = [out],
        executable = PACKAGING + "/bin/python",
        arguments = ["-B", ctx.file.script.path, json.encode(request)],
        env = {"PATH": "%s/bin:/usr/bin:/bin" % PACKAGING},
        execution_requirements = {"no-cache": "1"},  # It is large, and quickly made.
        mnemonic = "Package",
    )
    return [DefaultInfo(files = depset([out]))]

package_step = rule(
    _package_step_impl,
    attrs = {
        "files": attr.label_keyed_string_dict(allow_files = True, doc = "With their roles."),
        "headers_of": attr.label(doc = "Its headers get the role `headers`."),
        "out": attr.output(doc = "Without it, the output is a folder."),
        "script": attr.label(allow_single_file = True),
        "_parts": attr.label_list(
            allow_files = True,
            default = [":bundling.py", ":elf_files.py", ":request.py"],
        ),
    },
)
