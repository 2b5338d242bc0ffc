import json

import numpy as np
import pytest

import slatewise
from slatewise import Candidates, Context
from slatewise.contract.rules import Cap
from slatewise_plugins.autoregressive import SIGNALS, Autoregressive, signals_of
from tests.support.models import write_model


def started(path):
    plugin = Autoregressive(Autoregressive.Config(model=path))
    plugin.setup()
    return plugin


def items(rng, n):
    vectors = rng.normal(size=(n, 6)) + 0.5
    vectors[0] = 0
    categories = [list(rng.choice(list("abcd"), rng.integers(3), False)) for _ in range(n)]
    return Candidates.of(rng.normal(size=n), vectors, attributes={"category": categories})


def described(candidates):
    """Each item's unit vector and set of categories."""
    vectors = candidates.vectors.astype(float)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = vectors / np.where(lengths, lengths, 1)
    return list(zip(units, map(set, candidates["category"]), strict=True))


def signals(score, item, earlier):
    """The formulas of the docs, in float64."""
    vector, labels = item
    cosines = np.array([max(vector @ other, 0) for other, _ in earlier] or [0])
    shared = [len(labels & its) / (len(labels) * len(its) or 1) ** 0.5 for _, its in earlier]
    recall = 0.8 ** np.arange(len(cosines))[::-1]
    crowd, kin = recall @ cosines**2, recall @ (shared or [0])
    return [score, cosines.max(), cosines[-1], crowd / (1 + crowd), kin / (1 + kin)]


@pytest.mark.parametrize("shown", [0, 3, 30])
def test_decoding_and_training_both_follow_the_formulas(tmp_path, shown):
    rng = np.random.default_rng(shown)
    curves = rng.normal(size=(5, 9))
    model = {"attributes": ["category"], "curves": dict(zip(SIGNALS, curves.tolist(), strict=True))}
    (tmp_path / "model.json").write_text(json.dumps({"format": 1} | model))
    candidates, before = items(rng, 70), items(rng, 30).take(np.arange(shown))
    slate = started(tmp_path / "model.json").rerank(candidates, Context(8, shown=before))

    scores = (candidates.scores - candidates.scores.min()) / np.ptp(candidates.scores)
    offered, earlier, picks, traced = described(candidates), described(before)[-20:], [], []
    for gain in slate.gains:
        each = np.array([signals(*pair, earlier) for pair in zip(scores, offered, strict=True)])
        gains = sum(map(np.interp, each.T, [np.linspace(0, 1, 9)] * 5, curves, strict=True))
        gains[picks] = -np.inf
        assert gain == pytest.approx(gains.max(), abs=1e-4)
        picks.append(gains.argmax())
        traced.append(each[picks[-1]])
        earlier.append(offered[picks[-1]])
    assert slate.indices.tolist() == picks
    served = candidates.with_scores(scores).take(slate.indices)
    assert signals_of(served, before, ["category"]) == pytest.approx(np.array(traced), abs=1e-5)


def test_the_library_call_takes_a_model(tmp_path):
    model = write_model(tmp_path / "model.json")
    vectors = np.eye(3)[[0, 0, 1, 2]]
    slate = slatewise.rerank(
        [0.9, 0.8, 0.6, 0.5], vectors, k=4, plugin="autoregressive", model=model
    )
    assert slate.indices.tolist() == [0, 2, 3, 1]


def test_the_rules_hold(tmp_path):
    candidates = Candidates.of([4, 3, 2, 1], np.eye(4), attributes={"category": list("aaab")})
    context = Context(3, rules=(Cap(attribute="category", max=2),))
    slate = started(write_model(tmp_path / "model.json")).rerank(candidates, context)
    assert slate.indices.tolist() == [0, 1, 3]


def test_at_the_deadline_the_slate_is_filled_by_score(tmp_path):
    candidates = Candidates.of([1, 3, 2], np.ones((3, 2)))
    slate = started(write_model(tmp_path / "model.json")).rerank(candidates, Context(2, 0))
    assert (slate.indices.tolist(), slate.partial) == ([1, 2], True)


@pytest.mark.parametrize(
    ("scores", "expected"), [([], []), ([1, 1], [0, 1]), ([1, 3, 2], [1, 2, 0])]
)
def test_items_with_nothing_to_compare_come_in_score_order(tmp_path, scores, expected):
    plugin = started(write_model(tmp_path / "model.json", ["category"]))
    assert plugin.rerank(Candidates.of(scores), Context(5)).indices.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 2}', "has format 2"),
        (b'{"format": 1, "curves": {"score": [0]}}', "is not a model"),
        (b"\x80\x04N.", "is not a model"),
        (None, "cannot read"),
    ],
)
def test_a_file_that_is_no_model_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(slatewise.ConfigError, match=message):
        started(tmp_path / "model.json")
