"""The way from a program back to PyTorch's graphs. frontend/fx lowers it first."""
