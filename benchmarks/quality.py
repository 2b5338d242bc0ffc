"""Relevance against diversity on two film data sets: slatewise's curves and pyversity's.

    python -m benchmarks.quality [--users N]

Both sides choose 10 of the same 500 candidates, which are those of `slatewise tune`: retrieved with
vectors that never saw the latest fifth of the ratings. pyversity runs all five of its strategies,
on the scores as they are and on min-max scaled ones.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyversity
from threadpoolctl import threadpool_limits

import slatewise
from slatewise import metrics
from slatewise.contract.settings import Settings
from slatewise_tools.experiments.text import table
from slatewise_tools.ingest import ingest
from slatewise_tools.progress import untracked
from slatewise_tools.tuning.cases import of_users
from tests.support.formulas import minmax
from tests.support.needs import data_set

K = 10
KNOB = np.linspace(0, 1, 21)
FINE = np.linspace(0, 1, 101) ** 2
"""For the curve that is read at each of the peer's points: a chord would understate it."""
LOSSES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
CEILINGS = (0.01, 0.02, 0.05, 0.1, 0.2)
BEST = "mmr, penalty sum"
OURS = {
    BEST: {"plugin": "mmr", "penalty": "sum"},
    "mmr": {"plugin": "mmr"},
    "dpp": {"plugin": "dpp"},
    "dpp, cosine": {"plugin": "dpp", "similarity": "cosine"},
    "ssd": {"plugin": "ssd"},
    "ssd, cosine": {"plugin": "ssd", "similarity": "cosine"},
}
# On unscaled scores most of pyversity's range lies close to 0, so its knob takes finer steps there.
PEERS = {"msd": KNOB**3, "mmr": KNOB**2, "dpp": KNOB, "ssd": KNOB, "cover": KNOB[::4] ** 5}
DATA = {
    "ml-latest-small": ("movies.csv", "ratings.csv", {}),
    "movietweetings-100k": (
        "movies.dat",
        "ratings.dat",
        {
            "item_columns": ["item_id", "title", "category"],
            "interaction_columns": ["user_id", "item_id", "weight", "timestamp"],
        },
    ),
}


def requests_of(name: str, users: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The scores and vectors of each user's candidates."""
    (items, ratings, options), folder = DATA[name], data_set(name)
    with TemporaryDirectory() as out:
        config = ingest(folder / items, Path(out), folder / ratings, **options).config
        with of_users(Settings.load(config), "default", users, K, 0.2, untracked) as cases:
            return [(each.candidates.scores, each.candidates.vectors) for each in cases.each]


def measured(requests, select) -> tuple[float, float, float, float]:
    """Mean loss, mean diversity, the 95th-percentile loss, and the mean cosine of nearest pairs."""
    rows = []
    for scores, vectors in requests:
        picks = select(scores, vectors).indices
        units = vectors[picks] / np.linalg.norm(vectors[picks], axis=1, keepdims=True).clip(1e-30)
        nearest = (units @ units.T - 2 * np.eye(K)).max(axis=1).mean()
        loss = metrics.relevance_loss(scores[picks], np.sort(scores)[::-1][:K])
        rows.append((loss, metrics.intra_list_diversity(vectors[picks]), nearest))
    loss, diversity, nearest = np.array(rows).T
    return loss.mean(), diversity.mean(), np.percentile(loss, 95), nearest.mean()


def ours(**params):
    return partial(slatewise.rerank, k=K, **params)


def peer(strategy: str, scale, diversity: float):
    select = getattr(pyversity, strategy)
    return lambda scores, vectors: select(vectors, scale(scores), K, diversity)


def reach(curve: np.ndarray, losses) -> np.ndarray:
    """The most diversity that a curve reaches within each mean loss."""
    ordered = curve[curve[:, 0].argsort()]
    return np.interp(losses, ordered[:, 0], np.maximum.accumulate(ordered[:, 1]))


def tail(curve: np.ndarray, diversity: float) -> float:
    """A curve's 95th-percentile loss at a mean diversity."""
    return float(
        np.interp(diversity, np.maximum.accumulate(curve[:, 1]), curve[:, 2], right=np.inf)
    )


def compare(best: np.ndarray, own: dict[str, np.ndarray], peers: dict[str, np.ndarray]) -> None:
    rows = [["diversity at a mean loss of", *(f"{loss:.1%}" for loss in LOSSES)]]
    for name, curve in (own | peers).items():
        rows.append([name, *(f"{value:.3f}" for value in reach(curve, LOSSES))])
    print(table(rows))
    for scaled in (False, True):
        points = np.vstack([curve for name, curve in peers.items() if ("scaled" in name) == scaled])
        margins = reach(best, points[:, 0]) - points[:, 1]
        print(
            f"{BEST}, less pyversity's {len(points)} points on {'scaled' if scaled else 'plain'}"
            f" scores: least {margins.min():+.5f}, at a loss of {points[margins.argmin(), 0]:.2%};"
            f" below at {np.sort(points[margins < -1e-6, 0]).round(5).tolist()}"
        )
    print()


def ceilings(requests, own: dict[str, np.ndarray], peers: dict[str, np.ndarray]) -> None:
    """The p95 loss under a ceiling, over that of fixed knobs which give the same mean diversity."""
    rivals = {
        "same plugin": [own[BEST]],
        "mmr": [own["mmr"]],
        "pyversity": [peers[f"pyversity {name}"] for name in PEERS],
        "pyversity, scaled": list(peers.values()),
    }
    rows = [[f"{BEST} within", "diversity", "p95 loss", *(f"÷ {name}" for name in rivals)]]
    for ceiling in CEILINGS:
        _, diversity, p95, _ = measured(requests, ours(**OURS[BEST], max_relevance_loss=ceiling))
        ratios = [p95 / min(tail(each, diversity) for each in some) for some in rivals.values()]
        rows.append([f"{ceiling:.0%}", f"{diversity:.3f}", f"{p95:.1%}"])
        rows[-1] += [f"{ratio:.2f}" for ratio in ratios]
    print(table(rows), end="\n\n")


def knobs(own: dict[str, np.ndarray]) -> None:
    rows = [["mean loss (nearest cosine) at", *(f"{value:.2g}" for value in KNOB[:13])]]
    rows += [
        [name, *(f"{point[0]:.1%} ({point[3]:.2f})" for point in own[name][:13])]
        for name in (BEST, "mmr", "dpp", "ssd")
    ]
    print(table(rows), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=300, help="the most users of each data set")
    users = parser.parse_args().users
    for name in DATA:
        requests = requests_of(name, users)
        print(f"{name}, {len(requests)} users", flush=True)
        with threadpool_limits(1):
            own = {
                label: np.array([measured(requests, ours(**params, diversity=at)) for at in KNOB])
                for label, params in OURS.items()
            }
            peers = {
                f"pyversity {strategy}{suffix}": np.array(
                    [measured(requests, peer(strategy, scale, at)) for at in knob]
                )
                for strategy, knob in PEERS.items()
                for suffix, scale in {"": np.asarray, ", scaled": minmax}.items()
            }
            best = [measured(requests, ours(**OURS[BEST], diversity=at)) for at in FINE]
            compare(np.array(best), own, peers)
            ceilings(requests, own, peers)
            knobs(own)


if __name__ == "__main__":
    main()
