"""Programs and tests that run on the pinned Python, with the wick package."""

load("@conda//:defs.bzl", "PREFIX")
load("@graphviz//:defs.bzl", GRAPHVIZ = "PREFIX")
load("@wheels//:defs.bzl", WHEELS = "PREFIX")

def _launcher_impl(ctx):
    arguments = ctx.attr.python_args + ['"$root"/' + file.short_path for file in ctx.files.srcs]
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = ctx.outputs.executable,
        substitutions = {
            "{arguments}": " ".join(arguments),
            "{graphviz}": GRAPHVIZ,
            "{prefix}": PREFIX,
            "{short_path}": ctx.outputs.executable.short_path,
            "{wheels}": WHEELS,
            "{workspace}": ctx.workspace_name,
        },
        is_executable = True,
    )
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data + ctx.files._package)
    return [
        DefaultInfo(runfiles = runfiles.merge_all([
            target[DefaultInfo].default_runfiles
            for target in ctx.attr.data
        ])),
        RunEnvironmentInfo(ctx.attr.env),
    ]

_ATTRS = {
    "data": attr.label_list(allow_files = True, doc = "//tools:wick here is on PATH."),
    "env": attr.string_dict(),
    "python_args": attr.string_list(doc = "Given to Python before the sources."),
    "srcs": attr.label_list(allow_files = [".py"]),
    "_package": attr.label(default = "//python:package"),
    "_template": attr.label(default = ":python_launcher.sh.in", allow_single_file = True),
}

python_binary = rule(_launcher_impl, attrs = _ATTRS, executable = True)

python_test = rule(_launcher_impl, attrs = _ATTRS, test = True)

def pytest_test(name, env = {}, **kwargs):
    """Runs pytest on NAME.py."""
    python_test(
        name = name,
        srcs = [name + ".py"],
        python_args = ["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"],
        env = {"HF_HUB_OFFLINE": "1"} | env,
        **kwargs
    )
