"""The manual's pages, and their code blocks."""

import re

from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("**/*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def code_blocks(language):
    """Each block's text, by its page and line, such as "rules.md:6"."""
    blocks = {}
    for page in PAGES:
        text = page.read_text()
        for block in CODE_BLOCK.finditer(text):
            if block[1] == language:
                line = text.count("\n", 0, block.start()) + 1
                blocks[f"{page.name}:{line}"] = block[2]
    return blocks
