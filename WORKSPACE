workspace(name = "wick")

load("//:workspace.bzl", "wick_workspace")
load("//third_party:conda.bzl", "conda_environment", "conda_linters")
load("//third_party:cuda_runtime.bzl", "cuda_runtime")
load("//third_party:toolchain.bzl", "pinned_toolchain")

# bazelw names the same compiler, and .bazelrc has its flags.
wick_workspace(toolchain = False)

conda_linters(name = "conda_linters")

conda_environment(
    name = "browser",
    environment = "browser",
)

conda_environment(
    name = "packaging",
    environment = "packaging",
    in_releases = True,
)

cuda_runtime(name = "cuda_runtime")

pinned_toolchain(
    name = "sanitizing_clang",
    clang = "sanitizers",
)
