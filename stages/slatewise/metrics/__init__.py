"""Measures of slates, of what a user sees over time, and of the whole system.

A measure that its input leaves undefined, such as the diversity of one item, is NaN.
"""

from slatewise.metrics.accuracy import ndcg, recall
from slatewise.metrics.relevance import discounts, relevance_loss
from slatewise.metrics.slate import category_entropy, intra_list_diversity
from slatewise.metrics.system import coverage, gini
from slatewise.metrics.user import new_category_share, serendipity

__all__ = [
    "category_entropy",
    "coverage",
    "discounts",
    "gini",
    "intra_list_diversity",
    "ndcg",
    "new_category_share",
    "recall",
    "relevance_loss",
    "serendipity",
]
