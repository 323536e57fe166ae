"""Ways around the parts of Python and PyTorch that hide their work from operators."""
