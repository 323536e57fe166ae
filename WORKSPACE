workspace(name = "wick")

load("//third_party:conda.bzl", "conda_environment", "conda_libraries", "conda_linters")

conda_libraries(name = "conda")

conda_linters(name = "conda_linters")

conda_environment(
    name = "graphviz",
    environment = "graphviz",
)

conda_environment(
    name = "browser",
    environment = "browser",
)

conda_environment(
    name = "wheels",
    environment = "wheels",
)
