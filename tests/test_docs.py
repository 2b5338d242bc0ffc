"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest

from slatewise.contract.settings import Settings
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    """A page's code blocks, but for those under a `<!-- not run: why -->` line."""
    pattern = rf"^(<!-- not run: .*?-->\n)?```{language}\n((?s:.*?))^```"
    return [code for skip, code in re.findall(pattern, page.read_text(), re.M) if not skip]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_python_examples_run(page, own_shop):
    folder = own_shop.parent.parent
    (script := folder / "page.py").write_text("\n".join(blocks(page, "python")))
    ran = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.stem
)
def test_yaml_examples_are_valid_configs(page, tmp_path):
    for text in blocks(page, "yaml"):
        (config := tmp_path / "example.yaml").write_text(text)
        assert Settings.load(config).pipelines


@each_page
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []
