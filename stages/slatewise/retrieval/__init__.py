"""Finds a request's candidates in the catalogue."""

from slatewise.retrieval.queries import Query, Retrieved, query_vector
from slatewise.retrieval.retriever import Retriever

__all__ = ["Query", "Retrieved", "Retriever", "query_vector"]
