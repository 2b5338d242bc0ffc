import os
import time
from contextlib import closing

import numpy as np
import onnx
import pytest

from slatewise import Candidates, ConfigError, Context, Needs
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.scoring import Scoring
from slatewise.workers.waiting import run_blocking
from slatewise_plugins.scorers.onnx import Onnx

ITEMS = Candidates.of(
    [0.5, 0.25],
    [[1, 2], [3, 4]],
    attributes={"price": [10, 20], "stock": [1, None], "brand": ["acme", None]},
)
ISOLATED = PluginSettings(plugin="onnx", params={"model": "model.onnx"}, workers=1, spares=0)
WEIGHTED = """(float[n, 3] x) => (float[n, 1] y) <float[3, 1] w = {1, 10, 100}> {
    y = MatMul(x, w) }"""
SEVERAL = "(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Identity(x) z = Neg(x) }"


@pytest.fixture
def model(tmp_path):
    def write(graph):
        text = f'<ir_version: 9, opset_import: ["" : 20]> model {graph}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def scorer(model):
    def start(graph, **params):
        plugin = Onnx(Onnx.Config(model=model(graph), **params))
        plugin.setup()
        return plugin

    return start


def test_listed_features_make_the_columns_in_order(scorer):
    plugin = scorer(WEIGHTED, inputs=["score", "price", "user.age"])
    assert plugin.score(ITEMS, Context(2, features={"age": 3})).tolist() == [400.5, 500.25]
    assert plugin.needs() == Needs(("price",), ("age",), vectors=False, history=False)
    assert np.isnan(plugin.score(ITEMS, Context(2))).all()


def test_an_input_takes_the_feature_of_its_own_name_and_type(scorer):
    graph = """(double[n] price, string[n] brand, int64[n] h) => (double[n] y)
        <string acme = {"acme"}> {
        same = Equal(brand, acme)
        hour = Cast<to = 11>(h)
        y = Where(same, price, hour) }"""
    plugin = scorer(graph, inputs={"h": "request.hour"})
    assert plugin.score(ITEMS, Context(2, features={"hour": 7})).tolist() == [10, 7]
    with pytest.raises(ValueError, match=r"'request\.hour' is missing.*give it a default"):
        plugin.score(ITEMS, Context(2))


def test_vectors_fill_as_many_columns_as_they_have(scorer):
    graph = """(float[n, 3] a, float[n, 3] b) => (float[n, 1] y) <int64[1] axis = {1}> {
        c = Mul(a, b)
        y = ReduceSum(c, axis) }"""
    plugin = scorer(graph, inputs={"a": ["vector", "price"], "b": ["user.vector", "score"]})
    assert plugin.score(ITEMS, Context(2, vector=np.float32([1, 10]))).tolist() == [26, 48]
    assert plugin.score(ITEMS, Context(2)).tolist() == [5, 5]


def test_the_output_and_its_column_can_be_chosen(scorer):
    plugin = scorer(SEVERAL, inputs=["score", "price", "score"], output="z", column=1)
    assert plugin.score(ITEMS, Context(2)).tolist() == [-10, -20]


def test_of_two_columns_the_positive_class_is_the_score(scorer):
    plugin = scorer("(float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }", inputs=["score", "price"])
    assert plugin.score(ITEMS, Context(2)).tolist() == [-10, -20]


@pytest.mark.parametrize(
    ("graph", "params", "message"),
    [
        (WEIGHTED, {"inputs": ["price"]}, "has 3 columns, but the config lists 1"),
        (WEIGHTED, {"inputs": {"X": ["price"]}}, "has no 'X', but x"),
        (SEVERAL, {"inputs": ["score"] * 3}, "output: name the one.*y, z"),
        (SEVERAL, {"inputs": ["score"] * 3, "output": "y"}, "column: the output has 3"),
        ("(float[1, 1] x) => (float[1, 1] y) { y = Neg(x) }", {}, "with n left open"),
        ("(int64[n] x) => (int64[n] y) { y = Neg(x) }", {}, "zipmap=False"),
        ("(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }", {"inputs": ["a"]}, "a, b"),
    ],
)
def test_a_model_that_does_not_fit_its_config_is_refused(scorer, graph, params, message):
    with pytest.raises(ValueError, match=message):
        scorer(graph, **params)


def test_the_runtime_is_told_to_send_no_telemetry(scorer, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    scorer(WEIGHTED, inputs=["score"] * 3)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_file_that_is_no_model_stops_the_start(tmp_path):
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(ConfigError, match=r"^score.*model\.onnx"):
        Scoring(ISOLATED, tmp_path, "score")


def test_a_model_that_runs_on_is_abandoned_at_the_deadline(model, tmp_path):
    model("""(float[n] score) => (float[n] y) <int64 turns = {1000000000}, bool go = {1}> {
        y = Loop(turns, go, score) <body = turn (int64 i, bool on, float[n] a)
            => (bool still, float[n] b) { still = Identity(on) b = Neg(a) }> }""")
    with closing(Scoring(ISOLATED, tmp_path, "score")) as scoring:
        began = time.monotonic_ns()
        scored = run_blocking(scoring.score(ITEMS, Context(2, began + 20_000_000)))
        assert time.monotonic_ns() - began < 1e9
    assert (scored.scores.tolist(), scored.outcome) == ([0.5, 0.25], "timeout")
