import runpy
import shutil
from contextlib import closing

import pytest
import yaml

from slatewise import Pipeline
from slatewise.contract.settings import Settings
from tests.support.needs import ROOT


def test_the_scorer_the_rules_and_the_reranker_all_see_feasts_features(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "feast_shop", tmp_path / "feast_shop")
    runpy.run_path(str(folder / "fill.py"))
    keys = yaml.safe_load((folder / "slatewise.yaml").read_text())
    keys["features"]["budget_ms"] = 10_000
    default = keys["pipelines"]["default"]
    default["deadline_ms"] = 60_000
    default["score"]["budget_ms"] = default["rerank"][0]["budget_ms"] = 10_000
    ids = ["black-boots", "brown-boots", "wool-hat", "umbrella", "just-added"]
    candidates = [{"id": each, "score": 0} for each in ids]

    with closing(Pipeline(Settings.of(keys, folder))) as pipeline:
        decision = pipeline.rerank(user_id="42", k=3, candidates=candidates)
        candidates[3]["attributes"] = {"in_stock": True}
        candidates[4]["attributes"] = {"ctr": 0.3}
        overridden = pipeline.rerank(k=2, candidates=candidates)

    # The umbrella is out of stock, and the hat passes the second pair of boots on diversity.
    assert decision.ids == ["black-boots", "wool-hat", "just-added"]
    assert [item.score for item in decision.items] == pytest.approx([1.4, 1.1, 0.6])
    assert decision.missing == {"ctr": 1, "in_stock": 1, "vector": 1}
    assert not decision.degraded
    assert [(item.id, item.score) for item in overridden.items] == [
        ("just-added", 3),
        ("umbrella", 2),
    ]
    assert overridden.missing == {"in_stock": 1, "vector": 1, "user.loyalty": 1}
