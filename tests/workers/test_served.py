"""The example plugin, installed as a package and called through Ray Serve."""

from datetime import UTC, datetime

import pytest

from tests.support.pipelines import outcomes

SHOPS_TODAY = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
WEEK = 7 * 86_400


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_new_item_overtakes_and_the_plugins_span_reaches_jaeger(shop_service, jaeger, protocol):
    fields = {"pipeline": "fresh", "context": {"now": 10 * WEEK}}
    added = {"added": [None, 8 * WEEK, 10 * WEEK, 10 * WEEK]}
    with shop_service.client(protocol) as client:
        slate = client.rerank(list("ABCD"), [1.0, 0.9, 0.8, 0.0], attributes=added, **fields)
    # 0.8 + 0.3 > 1.0 > 0.9 + 0.3 / 4 > 0.0 + 0.3
    assert ("".join(slate.ids), outcomes(slate)) == ("CABD", {"freshness": "ok"})

    step = jaeger.tree(slate.trace_id, spans=4)["rerank"]["freshness"]
    assert step.tags["slatewise.isolation"] == "process"
    assert step.tags["slatewise.plugin.version"] == "0.1.0"
    own = step["decay"].tags
    assert (own["slatewise.plugin"], own["freshness.undated"]) == ("freshness", "1")


def test_it_reads_the_catalogues_dates(shop_service, shop):
    from slatewise.catalog import Catalog
    from slatewise.contract.columns import keys_of

    catalog = Catalog.open(shop.parent)

    def new_items(strength):
        params = {"freshness": {"strength": strength, "half_life_days": 30}}
        with shop_service.client() as client:
            slate = client.recommend(
                user_id=1, pipeline="fresh", params=params, context={"now": SHOPS_TODAY}
            )
        added = catalog.gather("added", catalog.rows(keys_of(slate.ids)))
        return (added > SHOPS_TODAY - WEEK).sum()

    assert new_items(1) > new_items(0)
