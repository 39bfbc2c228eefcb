"""The Python blocks of each page run, top to bottom, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def script(page):
    """The page with all but its Python blanked out, so that an error gives the page's line."""
    text, code = page.read_text("utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=lambda page: page.name)
def test_the_python_runs(page, tmp_path):
    path = tmp_path / f"page_{page.stem}.py"
    path.write_text(script(page), "utf-8")
    result = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_links_lead_somewhere():
    prose = {
        page: re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL) for page in PAGES
    }
    links = [(page, link) for page, text in prose.items() for link in re.findall(r"\]\(([^)#:]+)[)#]", text)]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
