workspace(name = "wick")

load("//third_party:conda.bzl", "conda_environment", "conda_libraries", "conda_linters")

conda_libraries(name = "conda")

conda_linters(name = "conda_linters")

conda_environment(
    name = "graphviz",
    pins = "//tools/env:graphviz.txt",
)

conda_environment(
    name = "browser",
    pins = "//tools/env:browser.txt",
)

conda_environment(
    name = "wheels",
    pins = "//tools/env:wheels.txt",
)
