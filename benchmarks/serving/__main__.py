"""The service beside a stock Ray Serve chain and bare FastAPI, and under too much load.

Ray's stock settings listen on every interface, so this runs only in a network namespace that
holds nothing but loopback.
"""

import argparse
import base64
import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.serving import servers, work
from benchmarks.serving.load import closed_loop, open_loop
from slatewise_serve.client import Client
from slatewise_serve.rpc import slatewise_pb2 as pb

CONNECTIONS = 16
QUERIES = [{"user_id": str(user), "k": work.K} for user in range(work.USERS)]
OVER_HTTP = [json.dumps(query).encode() for query in QUERIES]
OVER_GRPC = [pb.RecommendRequest(**query).SerializeToString() for query in QUERIES]
SERVERS: dict[str, Callable] = {
    "stock": lambda folder: servers.peer("chain", folder),
    "stock-tuned": lambda folder: servers.peer("chain", folder, tuned=True),
    "fastapi": lambda folder: servers.peer("fastapi", folder),
    "chained": lambda folder: servers.slatewise(work.config(folder, "chained", "chained")),
    "fused": lambda folder: servers.slatewise(work.config(folder, "fused", "fused")),
}
Started = dict[str, servers.Server]


def targets(started: Started) -> dict[str, tuple[str, list[bytes]]]:
    """The address and the bodies of each way to call each server."""
    found = {}
    for name, server in started.items():
        found[name] = f"{server.http}/v1/recommend", OVER_HTTP
        if server.grpc:
            found[f"{name} gRPC"] = f"{server.grpc}/slatewise.v1.Slatewise/Recommend", OVER_GRPC
    return found


def speed(started: Started, seconds: float, rounds: int) -> None:
    """Medians over rounds that take the servers in turn, as the machine's own speed drifts."""
    seen = {name: [] for name in targets(started)}
    for target in targets(started).values():
        closed_loop(*target, CONNECTIONS, min(seconds, 1))
    for _ in range(rounds):
        for name, target in targets(started).items():
            alone, full = (closed_loop(*target, count, seconds) for count in (1, CONNECTIONS))
            half = open_loop(*target, full.rate() / 2, seconds)
            others = alone.not_good + full.not_good + half.not_good
            seen[name].append((full.rate(), alone.ms(50), half.ms(99), others))
    peers = [name for name in ("stock", "fastapi") if name in seen]
    against = [f"{what} ÷ {peer}" for peer in peers for what in ("calls/s", "p50")]
    _row("server", "calls/s", "p50 ms, 1 conn.", "p99 ms, ½ load", "not good", *against)
    for name, runs in seen.items():
        rate, p50, p99, others = zip(*runs, strict=True)
        ratios = [np.median(np.divide(runs, np.add(seen[p], 1e-9)), axis=0)[:2] for p in peers]
        _row(name, median(rate), median(p50), median(p99), sum(others), *np.ravel(ratios))


def sizes(started: Started, seconds: float, rounds: int) -> None:
    """The median milliseconds of `/v1/rerank`, one call at a time, with the client's own work."""
    server, rng = started["fused"], np.random.default_rng(0)
    _row("candidates", "JSON objects", "JSON packed", "client, HTTP", "client, gRPC")
    for count, inline in [(n, inline) for inline in (False, True) for n in (100, 500, 1000, 5000)]:
        ids = list(map(str, rng.choice(work.ITEMS, count, replace=False)))
        scores = rng.random(count).tolist()
        vectors = rng.normal(size=(count, work.DIMENSION)).astype("<f4") if inline else None
        objects = [{"id": item, "score": score} for item, score in zip(ids, scores, strict=True)]
        packed = {"ids": ids, "scores": scores}
        if inline:
            packed["vectors"] = base64.b64encode(vectors).decode()
            for each, vector in zip(objects, vectors.astype(float).round(7).tolist(), strict=True):
                each["vector"] = vector
        times = [
            closed_loop(f"{server.http}/v1/rerank", [json.dumps(body).encode()], 1, seconds).ms(50)
            for body in ({"candidates": objects}, {"packed": packed})
        ]
        for url in (server.http, server.grpc):
            with Client(url) as client:
                times.append(_median_ms(seconds, client.rerank, ids, scores, vectors))
        _row(f"{count} {'with vectors' if inline else 'by id'}", *times)


def overload(started: Started, seconds: float, rounds: int) -> None:
    """Three times the peak rate, and then at once half of it."""
    columns = "peak calls/s", "goodput ÷ peak", "refusal p50 ms", "answer p99 ms", "failed"
    _row("server", *columns, "MB gained", "recovery s")
    for name, target in targets(started).items():
        server, runs = started[name.split()[0]], []
        for _ in range(rounds):
            peak, before = closed_loop(*target, CONNECTIONS, seconds).rate(), server.memory_mb()
            over = open_loop(*target, 3 * peak, seconds)
            after = open_loop(*target, peak / 2, max(seconds, 2.5))
            bad = [due for kind, calls in after.calls.items() if kind != "good" for due, _ in calls]
            shed = (
                over.rate() / peak,
                over.ms(50, "refused"),
                over.ms(99),
                len(over.calls["failed"]),
            )
            runs.append((peak, *shed, server.memory_mb() - before, max(bad, default=0)))
        _row(name, *np.median(runs, axis=0))


def soak(started: Started, seconds: float, rounds: int) -> None:
    """Memory and descriptors after each spell of full load, on both protocols."""
    _row("server", "round", "calls/s", "p99 ms", "not good", "MB", "descriptors")
    for number in range(1, rounds + 1):
        for name, target in targets(started).items():
            tally, server = closed_loop(*target, CONNECTIONS, seconds), started[name.split()[0]]
            held = server.memory_mb(), sum(process.num_fds() for process in server.processes())
            _row(name, number, tally.rate(), tally.ms(99), tally.not_good, *held)


MEASURES = {
    "speed": (speed, list(SERVERS)),
    "sizes": (sizes, ["fused"]),
    "overload": (overload, ["chained", "fused"]),
    "soak": (soak, ["chained", "fused"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("measure", choices=MEASURES, nargs="?", default="speed")
    parser.add_argument("--servers", choices=SERVERS, nargs="+", help="only these")
    parser.add_argument("--seconds", type=float, default=3, help="of each spell of load")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the generated catalogue here")
    arguments = parser.parse_args()
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("run this in a loopback-only network namespace")
    for tuning in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these would slow the peers' NumPy
        os.environ.pop(tuning, None)
    measure, names = MEASURES[arguments.measure]
    with ExitStack() as running:
        folder = arguments.folder or Path(running.enter_context(TemporaryDirectory()))
        if not (folder / "peer.npz").exists():
            work.write(folder)
        if measure is speed:
            print(work.match_recall(folder))
        running.enter_context(servers.collector())
        started = {n: running.enter_context(SERVERS[n](folder)) for n in arguments.servers or names}
        measure(started, arguments.seconds, arguments.rounds)


def _median_ms(seconds: float, call: Callable, *arguments: object) -> float:
    ticks = [perf_counter()]
    while ticks[-1] < ticks[0] + seconds:
        call(*arguments)
        ticks.append(perf_counter())
    return float(np.median(np.diff(ticks))) * 1000


def _row(name: str, *cells: object) -> None:
    shown = [c if isinstance(c, str) else f"{c:.0f}" if c >= 100 else f"{c:.3g}" for c in cells]
    print(f"{name:18}", *(f"{cell:>17}" for cell in shown), flush=True)


if __name__ == "__main__":
    main()
