"""Fits the model of the `autoregressive` plugin to the log."""

from slatewise_tools.training.fitting import save, train

__all__ = ["save", "train"]
