"""What the demo prints."""

from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from slatewise.catalog import Catalog
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import TITLE, keys_of
from slatewise.metrics import intra_list_diversity, relevance_loss
from slatewise_serve.client import Client, Ranking

_SHOPPER = "3"


def compare(url: str, folder: Path) -> None:
    """Print a shopper's top ten by score beside the served slate, and the time of each step."""
    with Client(url) as client:
        before = client.recommend(user_id=_SHOPPER, pipeline="by_score")
        after = client.recommend(user_id=_SHOPPER, seed=1)
    catalog = Catalog.open(folder)
    plain, served = _items(catalog, before), _items(catalog, after)

    slates = Table("", "Top 10 by score", "Re-ranked", box=box.SIMPLE_HEAD)
    for place, item in enumerate(after.items):
        note = " (exploring)" if item.explored else ""
        slates.add_row(str(place + 1), plain[TITLE][place][0], served[TITLE][place][0] + note)
    slates.add_row()
    slates.add_row("", _summary(plain, plain), _summary(served, plain))

    times = Column("budget, ms", justify="right"), Column("took, ms", justify="right")
    steps = Table("step", *times, "outcome", box=box.SIMPLE_HEAD)
    for step in after.steps:
        steps.add_row(step.name, f"{step.budget_ms:.1f}", f"{step.elapsed_ms:.2f}", step.outcome)
    Console().print(slates, steps)


def invite(http: str, grpc: str, *, staying: bool) -> None:
    """Print what to try next."""
    if not staying:
        print("Run `slatewise demo` without --once to keep it up, then try:\n")
        http = "http://127.0.0.1:8000"
    body = f'{{"user_id": "{_SHOPPER}", "k": 5, "explain": true}}'
    print(f"  curl {http}/v1/recommend -H 'content-type: application/json' -d '{body}'\n")
    if staying:
        print(f"Explore at {http}/explorer; gRPC is at {grpc}. Ctrl-C stops.", flush=True)


def _items(catalog: Catalog, ranking: Ranking) -> Candidates:
    rows = catalog.rows(keys_of(item.id for item in ranking.items))
    return Candidates(np.array([item.score for item in ranking.items]), ((catalog, rows),))


def _summary(slate: Candidates, by_score: Candidates) -> str:
    kept = 1 - relevance_loss(slate.scores, by_score.scores)
    return f"diversity {intra_list_diversity(slate.vectors):.2f}, relevance {kept:.0%}"
