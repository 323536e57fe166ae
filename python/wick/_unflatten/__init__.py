"""A program as a tree of `nn.Module`s."""
