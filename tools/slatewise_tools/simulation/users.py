"""The model of users: what they click, how they tire of similar items, and when they leave.

    P(click) = attraction(user, item) · position^−position_bias · freshness
    freshness = Π over the session's earlier items (1 − tiring · memory^age · likeness)

The pipeline is told a user's vector. Their taste differs from it, and items have a quality that
no vector shows, so scores are informative but never the whole truth.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import expit, logit

from slatewise.catalog import Catalog
from slatewise.contract.columns import Floats, Labels, Rows, Value, Vectors
from slatewise.contract.config import Config
from slatewise.contract.errors import InputError

_REFERENCE_ITEMS = 2_000
_HISTORY = 100
_BOREDOM = 0.6
"""What is left of a user's contentment with a page when they click nothing on it."""


class Behaviour(Config):
    """The parameters of the model."""

    appeal: float = Field(0.3, gt=0, lt=1)
    """The attraction of an item of middling quality at the 99th percentile of a user's taste."""
    sharpness: float = Field(3.0, ge=0)
    """How far the log-odds of a click fall from that item to the user's median item."""
    mystery: float = Field(0.3, ge=0)
    """The weight of one interest that the user's vector does not show."""
    quality: float = Field(0.5, ge=0)
    """The standard deviation of items' hidden quality, in log-odds."""
    position_bias: float = Field(0.5, ge=0)
    tiring: float = Field(0.5, ge=0, le=1)
    """The share of an item's clicks that is lost when it directly follows its duplicate."""
    memory: float = Field(0.8, ge=0, le=1)
    """How much of that effect outlasts each further item."""
    likeness: Literal["vector", "category"] = "vector"
    """The cube of a positive cosine, or whether two items share a category."""
    patience: float = Field(0.8, ge=0, lt=1)
    """The chance that a wholly content user asks for another page."""
    visits: float = Field(0.5, gt=0, le=1)
    """The chance that a user who has not left for good comes on a given day."""
    churn: float = Field(0.5, ge=0, le=1)
    """The chance that a wholly discontented session is the user's last."""


@dataclass(frozen=True)
class User:
    """A simulated user, modelled on one of the catalogue's if it has any."""

    id: str
    vector: Vectors
    history: list[str]
    features: dict[str, Value]
    taste: Floats
    """With `offset`, turns an item's vector into the log-odds of its attraction."""
    offset: float


class Population:
    """The same catalogue, behaviour and seed give the same users and the same hidden qualities."""

    def __init__(self, catalog: Catalog, behaviour: Behaviour, seed: int = 0) -> None:
        self.catalog, self.behaviour, self.seed = catalog, behaviour, seed
        rng = np.random.default_rng(seed)
        self.quality = behaviour.quality * rng.normal(size=len(catalog))
        """Each item's hidden quality."""
        reference = catalog.vectors(rng.permutation(len(catalog))[:_REFERENCE_ITEMS])
        self._reference = reference[reference.any(axis=1)].astype(np.float64)
        if not len(self._reference):
            raise InputError("simulated users need a catalogue whose items have vectors")
        categories = catalog.attributes.get("category")
        if behaviour.likeness == "category" and not isinstance(categories, Labels):
            raise InputError("likeness: the catalogue has no text attribute `category`")
        self._models = catalog.user_ids()

    def user(self, number: int) -> User:
        """The user with this number."""
        behaviour, reference = self.behaviour, self._reference
        rng = np.random.default_rng([self.seed, number, 1])
        hidden, *liked = reference[rng.integers(len(reference), size=4)]
        model = (
            self.catalog.user(self._models[number % len(self._models)]) if self._models else None
        )
        vector = np.mean(liked, axis=0) if model is None or model.vector is None else model.vector
        taste = _unit(vector) + behaviour.mystery * _unit(hidden)
        median, top = np.quantile(reference @ taste, [0.5, 0.99])
        slope = behaviour.sharpness / (top - median or 1)
        seen = self.catalog.gather("id", model.history[-_HISTORY:]) if model else ()
        return User(
            f"simulated-{number}",
            vector.astype(np.float32),
            [key.decode() for key in seen],  # type: ignore[union-attr]
            model.features if model else {},
            slope * taste,
            float(logit(behaviour.appeal) - slope * top),
        )

    def reaction(self, user: User, page: Rows, earlier: Rows) -> tuple[Floats, Floats]:
        """The chance of a click on each item of a page, and the freshness of each."""
        behaviour, session = self.behaviour, np.concatenate((earlier, page))
        vectors = self.catalog.vectors(session)
        on_page = slice(len(earlier), None)
        attraction = expit(vectors[on_page] @ user.taste + user.offset + self.quality[page])
        if behaviour.likeness == "vector":
            unit = _unit(vectors)
            likeness = np.clip(unit[on_page] @ unit.T, 0, 1) ** 3
        else:
            labels = self.catalog.gather("category", session)
            assert isinstance(labels, Labels)
            own, other = labels.codes[on_page, None, :, None], labels.codes[:, None]
            likeness = ((own == other) & (own >= 0)).any(axis=(2, 3))
        ages = np.arange(len(earlier), len(session))[:, None] - np.arange(len(session)) - 1
        recall = behaviour.memory ** np.maximum(ages, 0) * (ages >= 0)
        freshness = (1 - behaviour.tiring * recall * likeness).prod(axis=1)
        attention = np.arange(1.0, len(page) + 1) ** -behaviour.position_bias
        return attraction * attention * freshness, freshness


def contentment(freshness: Floats, clicks: int) -> float:
    """From 0 to 1: how well a page went."""
    return float(freshness.mean()) * (1 if clicks else _BOREDOM) if len(freshness) else 0.0


def _unit(vectors: Floats | Vectors) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths, lengths, 1))
