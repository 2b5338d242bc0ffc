"""The system's Chromium, driven by Playwright."""

import pytest

from tests.support.needs import program

MARKUP = """</title></script><img src=x onerror="document.title='run'"> <b>&amp;</b>"""


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: while Playwright runs, its event loop is this thread's."""
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(chromium):
    """A page, with the addresses that it asks for in `asked`. Any script error fails the test."""
    with chromium.new_page(viewport={"width": 1200, "height": 800}) as page:
        page.asked, errors = [], []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
    assert errors == []
