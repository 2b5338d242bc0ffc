"""How well budgets hold, and what isolation costs. See docs/budgets.md."""
