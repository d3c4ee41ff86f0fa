"""The README and the pages under docs/ run, link to what exists, and match the code."""

import re
import runpy
import textwrap
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_page
def test_the_python_blocks_run_in_order(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        if block[1] == "python":
            if "dask" in block[2]:
                pytest.importorskip("distributed")
            if "onnxruntime" in block[2]:
                pytest.importorskip("onnxruntime")
            padding = "\n" * text.count("\n", 0, block.start(2))  # for true line numbers
            exec(compile(padding + textwrap.dedent(block[2]), page, "exec"), namespace)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page)))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("script", sorted(DOCS.glob("examples/*.py")), ids=lambda path: path.name)
def test_a_script_draws_its_pictures(script):
    matplotlib.use("agg")
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    pictures = list(Path().glob("*.png"))
    assert pictures
    for picture in pictures:
        assert plt.imread(picture).shape == plt.imread(DOCS / "images" / picture).shape


def test_the_api_reference_is_up_to_date():
    expected = runpy.run_path(str(DOCS / "write_api.py"))["page"]()
    assert (DOCS / "api.md").read_text("utf-8") == expected, "Run: python docs/write_api.py"
