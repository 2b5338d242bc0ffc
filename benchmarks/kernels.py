"""`slatewise.rerank`, validation included, against pyversity and DPPy, on one thread each.

    python -m benchmarks.kernels [mmr dpp ssd dpp_sample] [--short] [--cells] [--movielens FOLDER]

Times are the CPU time of the best of several interleaved rounds. Real vectors are ALS factors of
ml-latest-small, with the candidates that score highest for one user; it has 9,724 rated films,
which stand in for n = 10,000. Generated vectors are clustered. Every greedy slate is also checked
against its float64 formula.
"""

import argparse
import contextlib
import io
import os
import statistics
import time
from functools import partial
from itertools import product
from pathlib import Path

# Some hosts pin OpenBLAS to an older processor, which would slow the peers alone.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pyversity
from dppy.finite_dpps import FiniteDPP
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

import slatewise
from tests.support import formulas
from tests.support.needs import data_set

GRID = {
    "n": (100, 1_000, 10_000),
    "d": (32, 128, 768),
    "k": (10, 100),
    "diversity": (0.1, 0.5, 0.9),
}
SHORT = {"n": (100, 1_000), "d": (32,), "k": (10,), "diversity": (0.5,)}
PLUGINS = ("mmr", "dpp", "ssd", "dpp_sample")


def als(folder: Path, d: int) -> tuple[np.ndarray, np.ndarray]:
    """The users' and the films' factors."""
    ratings = np.loadtxt(folder / "ratings.csv", delimiter=",", skiprows=1)
    users, films = (np.unique(ratings[:, column], return_inverse=True)[1] for column in (0, 1))
    model = AlternatingLeastSquares(d, 0.05, iterations=5, random_state=0, num_threads=1)
    model.fit(csr_matrix((ratings[:, 2], (users, films))), show_progress=False)
    return model.user_factors, model.item_factors


def clustered(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Generated users, and 20,000 items around 200 centres."""
    rng = np.random.default_rng(d)
    centres = rng.standard_normal((200, d), np.float32)
    items = centres[rng.integers(200, size=20_000)] + rng.standard_normal((20_000, d), np.float32)
    return rng.standard_normal((1, d), np.float32), items


def request(user: np.ndarray, items: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The scores and vectors of the user's best n items, shuffled."""
    scores = items @ user
    best = np.random.default_rng(n).permutation(np.argsort(-scores)[:n])
    return scores[best], items[best]


def seconds(*calls, spend: float = 0.01) -> list[float]:
    """The time of one call of each, from up to three rounds that each `spend` some seconds."""
    best = [np.inf] * len(calls)
    for _ in range(3):
        for place, call in enumerate(calls):
            if spend * 10 < best[place] < np.inf:
                continue
            count, started = 0, time.process_time()
            while (spent := time.process_time() - started) < spend or not count:
                for _ in range(batch := count or 1):
                    call()
                count += batch
            best[place] = min(best[place], spent / count)
    return best


def dppy_sample(scores: np.ndarray, vectors: np.ndarray, k: int, diversity: float) -> None:
    """The same kernel and draw, by DPPy's fastest exact route: the dual where it is smaller."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    units = np.hstack((units, np.ones((len(units), 1)))) / np.sqrt(2)
    quality = np.exp((1 - diversity) / (2 * diversity) * formulas.minmax(scores))
    with contextlib.redirect_stdout(io.StringIO()):
        FiniteDPP("likelihood", L_gram_factor=units.T * quality).sample_exact_k_dpp(k)


def cell(plugin: str, scores, vectors, k: int, diversity: float) -> tuple[float, float] | None:
    """Our time and the peer's, or None if the peer cannot serve the cell."""
    # pyversity's SSD has no window unless it is given one, so neither side gets one.
    params = {"window": None} if plugin == "ssd" else {}
    ours = partial(slatewise.rerank, scores, vectors, k, plugin, diversity=diversity, **params)
    slate = ours()
    if plugin == "dpp_sample":
        try:
            return tuple(seconds(ours, partial(dppy_sample, scores, vectors, k, diversity)))
        except ValueError:  # k is past the rank, or rounding left its probabilities unnormalised
            return None
    units = formulas.unit(vectors, "cosine" if plugin == "mmr" else "shifted")
    gains = getattr(formulas, plugin)(formulas.minmax(scores), units, diversity)
    if wrong := formulas.departures(slate, gains, scores, tolerance=1e-3):
        raise SystemExit(f"{plugin} departs from its formula at positions {wrong}")
    peer = partial(getattr(pyversity, plugin), vectors, scores, k, diversity)
    return tuple(seconds(ours, peer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plugins", nargs="*", default=PLUGINS)
    parser.add_argument("--short", action="store_true", help="two small sizes only")
    parser.add_argument("--cells", action="store_true", help="print every cell")
    parser.add_argument("--movielens", type=Path, help="the folder of ml-latest-small")
    options = parser.parse_args()
    grid = SHORT if options.short else GRID
    folder = options.movielens or data_set("ml-latest-small")
    data = {("real", d): als(folder, d) for d in grid["d"]}
    data |= {("generated", d): clustered(d) for d in grid["d"]}

    np.seterr(all="ignore")  # pyversity's DPP overflows once k passes the rank
    for plugin in options.plugins:
        ratios = {}
        for (source, d), n, k, diversity in product(data, grid["n"], grid["k"], grid["diversity"]):
            users, items = data[source, d]
            name = f"{source} n={n} d={d} k={k} diversity={diversity}"
            if times := cell(plugin, *request(users[0], items, n), k, diversity):
                ratios[name] = times[1] / times[0]
                if options.cells:
                    print(
                        f"{plugin} {name}: {times[0] * 1e6:.0f} µs, {ratios[name]:.1f}×", flush=True
                    )
        worst = min(ratios, key=ratios.get)
        print(
            f"{plugin}: {statistics.geometric_mean(ratios.values()):.1f}× its peer over"
            f" {len(ratios)} cells; best {max(ratios.values()):.1f}×;"
            f" worst {ratios[worst]:.1f}× ({worst})",
            flush=True,
        )


if __name__ == "__main__":
    main()
