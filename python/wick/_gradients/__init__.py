"""Records what a model does to autograd, which its operators do not show."""
