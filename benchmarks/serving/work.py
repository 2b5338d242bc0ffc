"""The reference work: 500 of 100,000 generated items by dot product, then a DPP slate of 10."""

from collections.abc import Iterable
from pathlib import Path

import faiss
import numpy as np
import pyversity
import yaml
from numpy.typing import ArrayLike

ITEMS, USERS, DIMENSION, CLUSTERS = 100_000, 1_000, 64, 200
CANDIDATES, K, DIVERSITY = 500, 10, 0.3
LISTS, MOST_PROBES = 512, 64


def write(folder: Path) -> None:
    """Write the same vectors as a slatewise catalogue and as the peers' arrays and index."""
    from slatewise_tools.ingest import write_catalog

    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLUSTERS, DIMENSION))

    def clustered(count: int) -> np.ndarray:
        points = centres[rng.integers(CLUSTERS, size=count)] + rng.normal(size=(count, DIMENSION))
        return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)

    items, users = clustered(ITEMS), clustered(USERS)
    ids, user_ids = ([str(row) for row in range(count)] for count in (ITEMS, USERS))
    write_catalog(folder / "catalog", ids, items, user_ids=user_ids, user_vectors=users)
    index = faiss.index_factory(DIMENSION, f"IVF{LISTS},Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(items)
    index.add(items)
    faiss.write_index(index, str(folder / "peer.faiss"))
    np.savez(folder / "peer.npz", items=items, users=users)


def config(folder: Path, name: str, topology: str, **pipeline: object) -> Path:
    """A config for that work. Budgets, the deadline and the log keep their defaults."""
    step = {"plugin": "dpp", "params": {"diversity": DIVERSITY}}
    default = {"retrieve": {"candidates": CANDIDATES}, "rerank": [step], **pipeline}
    keys = {"catalog": "catalog", "topology": topology, "pipelines": {"default": default}}
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(keys))
    return path


class Plain:
    """The work as one would write it without slatewise: no budgets, traces or log."""

    def __init__(self, folder: Path) -> None:
        faiss.omp_set_num_threads(1)
        self.index = faiss.read_index(str(folder / "peer.faiss"))
        with np.load(folder / "peer.npz") as arrays:
            self.items, self.users = arrays["items"], arrays["users"]

    def retrieve(self, user: int) -> np.ndarray:
        return self.index.search(self.users[user : user + 1], CANDIDATES)[1][0]

    def score(self, user: int, rows: np.ndarray) -> np.ndarray:
        return self.items[rows] @ self.users[user]

    def rerank(self, rows: np.ndarray, scores: np.ndarray, k: int) -> dict[str, object]:
        picks = pyversity.diversify(self.items[rows], scores, k, "dpp", DIVERSITY).indices
        pairs = zip(rows[picks].tolist(), scores[picks].tolist(), strict=True)
        return {"items": [{"id": str(row), "score": score} for row, score in pairs]}


def match_recall(folder: Path) -> str:
    """Have the peers probe as many lists as they can without finding more than slatewise does."""
    from slatewise import Pipeline

    plain, users = Plain(folder), range(100)
    best = [np.argsort(-(plain.items @ plain.users[user]))[:CANDIDATES] for user in users]

    def recall(found: Iterable[ArrayLike]) -> float:
        return float(np.mean(list(map(np.isin, best, found, strict=True))))

    with Pipeline.from_config(config(folder, "recall", "fused")) as pipeline:
        served = [pipeline.recommend(user_id=user, record=False).candidates for user in users]
        ours = recall(list(map(int, candidates.ids)) for candidates in served)
    for plain.index.nprobe in range(MOST_PROBES, 0, -1):
        if (theirs := recall(map(plain.retrieve, users))) <= ours:
            break
    faiss.write_index(plain.index, str(folder / "peer.faiss"))
    return f"recall: slatewise {ours:.3f}, peers {theirs:.3f} at nprobe {plain.index.nprobe}"
