"""Checks the README and the manual against the files that they name or quote."""

import re

import pytest
from manual_pages import PAGES, ROOT, blocks_of, prose_of

README = ROOT / "README.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose)
    return [link for link in links if "://" not in link]


def anchors_of(page):
    """The anchors that GitHub gives the headings."""
    anchors = set()
    for heading in re.findall(r"^#+ (.+)$", prose_of(page), re.M):
        stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchor, count = stem, 0
        while anchor in anchors:
            count += 1
            anchor = f"{stem}-{count}"
        anchors.add(anchor)
    return anchors


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def bare_lines(code):
    return "".join(f"\n{line.strip()}\n" for line in code.splitlines() if line.strip())


def is_excerpt(block, source):
    """A line `// ...` stands for any lines."""
    parts = bare_lines(block.text).split("\n// ...\n")
    return re.search(".*?".join(map(re.escape, parts)), bare_lines(source), re.S)


@each_page
def test_links_resolve(page):
    assert [link for link in links_of(page) if not resolves(page, link)] == []


@each_page
def test_cpp_is_from_a_file_that_runs(page):
    files = [*ROOT.glob("examples/**/*.cc"), *ROOT.glob("tests/**/*.cc")]
    for block in blocks_of(page):
        if block.language == "cpp":
            assert any(is_excerpt(block, file.read_text()) for file in files), (
                f"{page.name}:{block.line} is in no .cc file of examples/ or tests/"
            )


@each_page
def test_no_code_hides_under_another_name(page):
    aliases = {"py", "pycon", "bash", "shell", "console", "c++", "cc", "txtpb"}
    assert [block for block in blocks_of(page) if block.language in aliases] == []


def test_readme_links_each_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(README)}
    assert set(PAGES) - linked - {README} == set()


def test_readme_compares_measured_figures():
    def figures_of(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    table = re.search(r"^\| Tool .*\n((?:\|.*\n)+)", README.read_text(), re.M)[1]
    measured = [
        (ROOT / "docs" / name).read_text() for name in ("speed.md", "survey.md")
    ]
    assert figures_of(table) - figures_of("\n".join(measured)) == set()
