workspace(name = "wick")

load("//third_party:conda.bzl", "conda_libraries", "conda_linters")

conda_libraries(name = "conda")

conda_linters(name = "conda_linters")
