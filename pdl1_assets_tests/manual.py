"""Extract the code examples from the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def iter_examples(language):
    """Yield (page name, text) for each fenced block in `language`. SQL blocks are split into queries."""
    for page in PAGES:
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            for example in block.split(";\n") if language == "sql" else [block]:
                if example.strip():
                    yield page.name, example.strip()
