"""The scoring stage: a scorer plugin held to its budget."""

from slatewise.scoring.scoring import Scored, Scoring

__all__ = ["Scored", "Scoring"]
