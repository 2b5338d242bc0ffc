"""Retrieval against exact search, on generated clustered vectors.

    python -m benchmarks.retrieval [--items 1000000] [--queries 100]

It ingests a Parquet file in a process of its own, as a user would, and reports that process's
time and memory. Then it times 500 candidates against FAISS's exact search in turn, on one thread,
with and without filters, and measures recall against the exact answer.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from slatewise.catalog import Catalog
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.retrieval import Query, Retriever

DIMENSION, CANDIDATES, TOPICS = 64, 500, 256
MB = 2**20


class Topics:
    """Unit vectors around random centres, with noise about as long as a centre."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.standard_normal((TOPICS, DIMENSION), np.float32)

    def draw(self, count):
        topics = self.rng.integers(TOPICS, size=count)
        noise = self.rng.standard_normal((count, DIMENSION), np.float32)
        vectors = self.centres[topics] + 0.8 * noise
        return topics, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write_items(path, topics, count):
    def part(start):
        topic, vectors = topics.draw(min(50_000, count - start))
        numbers = range(start, start + len(topic))
        return pa.table(
            {
                "item_id": [f"item-{n}" for n in numbers],
                "title": [f"Generated product number {n}" for n in numbers],
                "category": [f"category-{each % 32}" for each in topic],
                "topic": topic,
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION),
            }
        )

    first = part(0)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for start in range(50_000, count, 50_000):
            writer.write_table(part(start))


def command(*words):
    started = time.perf_counter()
    slatewise = Path(sys.executable).with_name("slatewise")
    subprocess.run([slatewise, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def private_mb():
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / MB


def compare(name, retriever, exact, queries, allowed=None, cosine=False):
    """One line: the median time of each side, their ratio, and recall."""
    options = None
    if allowed is not None:
        bits = np.packbits(allowed, bitorder="little")
        options = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))

    def ours(vector):
        return retriever.retrieve(Query(vector, cosine=cosine), allowed, NO_DEADLINE).rows

    def theirs(vector):
        return exact.search(vector[None], CANDIDATES, params=options)[1][0]

    times, answers = {ours: [], theirs: []}, {ours: [], theirs: []}
    for batch in np.array_split(queries, 4):
        for side in times:
            for vector in batch:
                started = time.thread_time()
                answers[side].append(side(vector))
                times[side].append(time.thread_time() - started)
    pairs = zip(answers[ours], answers[theirs], strict=True)
    recall = np.mean([np.isin(true[true >= 0], found).mean() for found, true in pairs])
    mine, peer = (np.median(each) * 1e6 for each in times.values())
    print(f"{name:28}{mine:9.0f}{peer:10.0f}{peer / mine:8.1f}×{recall:8.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=100)
    options, topics = parser.parse_args(), Topics()
    with tempfile.TemporaryDirectory() as scratch:
        items, root = Path(scratch, "items.parquet"), Path(scratch, "catalog")
        write_items(items, topics, options.items)
        seconds = command("ingest", "--items", items, "--out", root)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        size = options.items * DIMENSION * 4 / MB
        print(f"ingest: {seconds:.1f} s, peak {peak:.0f} MB, {peak / size:.1f}× the vectors")

        before, started = private_mb(), time.perf_counter()
        catalog = Catalog.open(root)
        retriever = Retriever(catalog, RetrieveSettings(candidates=CANDIDATES))
        seconds, private = time.perf_counter() - started, private_mb() - before
        print(f"open, check and warm: {seconds:.2f} s, {private:.0f} MB of private memory")

        faiss.omp_set_num_threads(1)
        everything, exact = np.arange(len(catalog)), faiss.IndexFlatIP(DIMENSION)
        exact.add(catalog.vectors(everything))
        like = topics.draw(options.queries)[1]
        users = like + topics.draw(options.queries)[1] + topics.draw(options.queries)[1]
        print(f"{'query':28}{'ours µs':>9}{'exact µs':>10}{'ratio':>9}{'recall':>8}")
        compare("like an item", retriever, exact, like, cosine=True)
        compare("user of three topics", retriever, exact, users)
        for share in (0.5, 0.1, 0.01, 0.001):
            allowed = topics.rng.random(len(catalog)) < share
            compare(f"user, {share:.1%} pass", retriever, exact, users, allowed)
        allowed = catalog.gather("topic", everything) < TOPICS // 8
        compare("user, an eighth of topics", retriever, exact, users, allowed)

        config, change = root / "slatewise.yaml", Path(scratch, "change.csv")
        change.write_text(f"item_id,title,vector\nnew,A new product,{'1 ' * DIMENSION}\n")
        print(f"block an item: {command('items', 'block', config, 'item-7'):.1f} s")
        print(f"add an item: {command('items', 'put', config, change):.1f} s")


if __name__ == "__main__":
    main()
