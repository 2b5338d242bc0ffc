"""Measures of slates, of what a user sees over time, and of the whole system."""

from slatewise.metrics.relevance import discounts, relevance_loss

__all__ = ["discounts", "relevance_loss"]
