"""Ops, kernels, and the choice between them. Internal: the public names are in `kernelpick`."""
