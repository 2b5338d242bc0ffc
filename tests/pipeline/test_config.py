"""What stops a start, and what `slatewise check` warns of."""

import pytest

from slatewise import ConfigError, Pipeline
from slatewise.contract.settings import Settings
from slatewise_tools.commands import check
from tests.support.needs import ROOT
from tests.support.pipelines import rewrite, route, step


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topolgy: fused", "unknown key 'topolgy'; did you mean 'topology'"),
        ("- a list", "expected keys such as"),
        ("pipelines: {a: [", "line 1"),
        ("topology: fused\ntopology: chained", "line 2: 'topology' is set twice"),
        ("catalog: nowhere", "nowhere"),
        (
            "pipelines: {a: {rerank: [mrr]}}",
            r"pipelines.a.rerank\[0\].plugin: .*did you mean 'mmr'",
        ),
        (
            "pipelines: {a: {rerank: [{plugin: mmr, params: {diversity: 3}}]}}",
            r"pipelines.a.rerank\[0\].params.diversity: ",
        ),
        (
            "pipelines: {a: {deadline_ms: 9, rerank: [{plugin: mmr, budget_ms: 6, fallback:"
            " {plugin: dpp, budget_ms: 4}}]}}",
            r"pipelines.a.deadline_ms: the budgets \(mmr 6 \+ mmr.fallback 4\) come to 10 ms",
        ),
        ("pipelines: {a: {rerank: [mmr, mmr]}}", "two steps are called 'mmr'"),
        ("pipelines: {a: {rules: [{type: filter, attribute: b}]}}", "give at least one of"),
        ("experiment: {name: e, arms: {default: 1, b: 1}}", "unknown pipeline 'b'"),
    ],
)
def test_a_bad_config_stops_the_start_with_its_cause(tmp_path, text, message):
    (config := tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        Pipeline.from_config(config)
    assert not list(tmp_path.glob("bad.state/releases/*"))


def test_a_rule_on_an_attribute_that_the_catalogue_lacks_stops_the_start(pipeline_of, shop):
    with pytest.raises(ConfigError, match=r"rules\[0\].attribute: .*did you mean 'category'"):
        pipeline_of(catalog=shop.parent, rules=[{"type": "cap", "attribute": "categry", "max": 1}])


def test_values_that_yaml_would_convert_stay_as_written(tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "pipelines: {a: {rules: [{type: filter, attribute: b, in: [007, NO, 16:10, true, 0]}]}}"
    )
    [rule] = Settings.load(config).pipelines["a"].rules
    assert rule.in_ == ("007", "NO", "16:10", True, 0)


@pytest.mark.parametrize(
    ("steps", "warning"),
    [
        ([step("mmr"), step("dpp")], "the order that 'mmr' makes is discarded"),
        ([step("explore"), step("dpp", pool=20)], "propensities will be null, because 'dpp' may"),
        ([step("mmr"), step("dpp", pool=20), step("explore")], None),
    ],
)
def test_check_warns_of_wasted_work_and_null_propensities(tmp_path, capsys, steps, warning):
    check.command(rewrite(tmp_path / "config.yaml", pipelines={"default": route(*steps)}))
    printed = capsys.readouterr().out
    assert warning in printed if warning else "warning" not in printed


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.stem)
def test_the_shipped_configs_serve_the_shop_with_no_warning(config, own_shop, capsys):
    own_shop.write_text(config.read_text())
    check.command(own_shop)
    assert "warning" not in capsys.readouterr().out
