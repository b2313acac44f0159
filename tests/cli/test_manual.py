"""The manual's links, flags and generated pages. tests/guides runs its commands."""

import re

import pytest
from harness import ROOT, psbench
from manual import CODE_BLOCK, GUIDES, PAGES, anchors_of, links_of, name_of, prose_of

pytestmark = pytest.mark.unsanitized
REFERENCE = ROOT / "docs/reference"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or bool(anchor and anchor not in anchors_of(target))

    assert [link for link in links_of(page) if "://" not in link and is_broken(link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_that_a_page_names_exist(page):
    folders = "base|bench|cmake|docs|examples|kernels|results|scripts|sweeps|tests|transport"
    names = re.findall(rf"`((?:{folders})/[\w./-]+)[` ]", prose_of(page))
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_pages_that_the_code_names_exist():
    sources = ["action.yml", "b[ae]*/**/*.*", "ci/*", "cmake/*", "results/**/*.h", "scripts/*"]
    texts = [f.read_text() for pattern in sources for f in ROOT.glob(pattern) if f.is_file()]
    names = set(re.findall(r"docs/[\w/-]+\.md", "".join(texts)))
    assert names and [name for name in names if not (ROOT / name).exists()] == []


def test_the_page_of_commands_is_the_programs():
    written = psbench("generate commands").stdout
    assert (REFERENCE / "commands.md").read_text() == written, "run `psbench generate commands`"


def test_the_page_of_options_is_the_programs():
    # A build may lack some of the modules.
    written = psbench("generate transport-options").stdout.split("\n## ")
    assert len(written) > 2
    assert set(written) <= set((REFERENCE / "transport-options.md").read_text().split("\n## "))


def unknown_flags_in(text):
    known = (REFERENCE / "commands.md").read_text() + "`--help` `--version`"
    known += (REFERENCE / "transport-options.md").read_text()
    names = re.findall(r"(?<![\w-])--[a-z][a-z-]*|(?<=--set )[a-z-]+\.[a-z]+", text)
    assert names
    return [name for name in names if not re.search(f"`{name}[ =`]", known)]


def test_the_equivalent_flags_exist():
    rows = re.findall(r"^\|.*", (ROOT / "docs/equivalent-flags.md").read_text(), re.M)
    assert unknown_flags_in(" ".join(re.split(r"(?<!\\)\|", row)[-2] for row in rows)) == []


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guides_flags_exist_and_all_of_its_blocks_are_run(page):
    spans = re.findall(r"`((?:--|psbench )[^`]*)`", prose_of(page))
    assert unknown_flags_in(" ".join(spans)) == []
    # scripts/release-check runs the README's `sh` block, which builds and tests.
    others = [kind for kind, _ in CODE_BLOCK.findall(page.read_text()) if kind != "console"]
    assert others == (["sh"] if page.name == "README.md" else [])
