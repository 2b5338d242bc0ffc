"""Turn scored candidates into the best list, inside a deadline."""

from importlib import import_module
from typing import TYPE_CHECKING

from slatewise.contract.answers import Scores, Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Labels
from slatewise.contract.config import Config, File, Tunable
from slatewise.contract.context import Context
from slatewise.contract.decision import Decision
from slatewise.contract.errors import ConfigError, RequestError
from slatewise.contract.plugin import Needs, Reranker, Scorer

if TYPE_CHECKING:
    from slatewise.pipeline import Pipeline
    from slatewise.reranking.library import rerank

__all__ = [
    "Candidates",
    "Config",
    "ConfigError",
    "Context",
    "Decision",
    "File",
    "Labels",
    "Needs",
    "Pipeline",
    "RequestError",
    "Reranker",
    "Scorer",
    "Scores",
    "Slate",
    "Tunable",
    "rerank",
]

# These load numba and FAISS, which a plugin's worker or a client may never need.
_LAZY = {"Pipeline": "slatewise.pipeline", "rerank": "slatewise.reranking.library"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'slatewise' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name]), name)
    return value
