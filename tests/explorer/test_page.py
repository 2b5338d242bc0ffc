from urllib.parse import urlsplit

import pytest

from slatewise_tools.log import connect
from tests.support.browser import MARKUP
from tests.support.hosts import eventually


def settle(tab):
    tab.wait_for_selector("main[aria-busy=false]", state="attached")


def titles(tab, column):
    settle(tab)
    return tab.locator(f"#{column} .title").all_text_contents()


def sign_in(tab, token):
    tab.fill("#token", token)
    tab.press("#token", "Enter")


@pytest.fixture
def page(tab, shop_service):
    tab.goto(f"{shop_service.http}/explorer")
    sign_in(tab, shop_service.token)
    settle(tab)
    return tab


def test_nothing_of_the_catalogue_is_shown_without_the_token(tab, shop_service):
    tab.goto(f"{shop_service.http}/explorer")
    sign_in(tab, "another-token")
    tab.get_by_text("That is not the service's token.").wait_for()
    assert tab.locator("li, #users option").count() == 0


def test_the_slider_moves_the_slate_away_from_the_top_by_score(page):
    page.select_option("#plugin", "dpp")
    page.fill("#user", "4")
    page.fill("#k", "5")
    page.fill("#value", "0")
    top = titles(page, "top")
    assert len(top) == 5
    assert page.locator("#slate .why", has_text="moved by dpp").count() == 0
    kept, varied, *_ = page.locator("#slate dd").all_inner_texts()

    page.fill("#value", "0.6")
    assert titles(page, "top") == top != titles(page, "slate")
    assert page.inner_text("#knob") == "dpp: diversity 0.60"
    less_kept, more_varied, *_ = page.locator("#slate dd").all_inner_texts()
    assert float(less_kept[:-1]) < float(kept[:-1])
    assert float(more_varied) > float(varied) + 0.3
    assert page.locator("#slate .why", has_text="moved by dpp").count() >= 3
    assert page.locator("#slate .chip").count() == 5
    steps = page.locator("#timing li b").all_inner_texts()
    assert steps == ["retrieve", "score", "dpp", "explore"]
    assert page.locator("#timing li > span").nth(2).inner_text().endswith(" of 2000 ms")


def test_markup_in_a_title_stays_text_and_nothing_comes_from_outside(page, shop_service):
    page.select_option("#pipeline", "markup")
    assert titles(page, "slate")[0] == MARKUP
    assert page.locator("img, .title *").count() == 0
    assert page.title() == "slatewise explorer"
    assert {urlsplit(url).netloc for url in page.asked} == {urlsplit(shop_service.http).netloc}


def test_a_refusal_is_shown_and_the_page_recovers(page):
    page.fill("#k", "101")
    settle(page)
    assert "100" in page.inner_text("#problem")
    page.fill("#k", "3")
    assert (len(titles(page, "slate")), page.is_visible("#problem")) == (3, False)


def test_the_page_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_its_requests_stay_out_of_the_log(page, shop_service):
    page.fill("#user", "only-explored")
    assert len(titles(page, "slate")) == 10
    with shop_service.client() as client:
        client.recommend(user_id="only-served")

    def logged():
        with connect(shop_service.config.with_suffix(".state")) as db:
            return db.sql("SELECT user_id FROM decisions WHERE user_id LIKE 'only-%'").fetchall()

    eventually(logged)
    assert logged() == [("only-served",)]


def test_the_link_opens_the_requests_trace_in_jaeger(tab, service, jaeger):
    tab.goto(f"{service.http}/explorer")
    assert len(titles(tab, "slate")) == 10
    link = tab.get_attribute("#trace", "href")
    trace_id = link.removeprefix(f"{jaeger.url}/trace/")
    wanted = {"explorer", "retrieve", "mmr"}
    eventually(lambda: wanted <= {span["operationName"] for span in jaeger.spans(trace_id)})
    with tab.expect_popup() as opened:
        tab.click("#trace")
    opened.value.get_by_text("mmr").first.wait_for()
