"""Reads the manual's pages: their code blocks, their links and their headings."""

import re
from dataclasses import dataclass

from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass
class Command:
    host: str  # It is empty for the prompt "$ ".
    line: str
    output: str


def name_of(page):
    return str(page.relative_to(ROOT))


def commands_in(block):
    """Splits a `console` block at its prompts."""
    parts = re.split(r"^(\w*)\$ ((?:.*\\\n)*.*)\n", block, flags=re.M)
    assert parts[0] == "", "a console block begins with a prompt"
    return [Command(*parts[at : at + 3]) for at in range(1, len(parts), 3)]


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def links_of(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose_of(page))


def anchors_of(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
