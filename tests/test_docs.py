"""Every example in the manual runs: ```python and ```sh blocks, page by page, in order."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bernhf.cli.verbs import VERBS

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "workspaces")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            run = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, check=False)
            assert run.returncode == 0, f"{code}\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_that_test(page):
    """`console` marks what cannot run here: installations, clusters and other programs."""
    languages = set(re.findall(r"^```(\w+)$", page.read_text(), flags=re.MULTILINE))
    assert languages <= {"python", "sh", "console", "json", "yaml", "text"}


@pytest.mark.slow
def test_the_notebook_runs(monkeypatch):
    monkeypatch.chdir(ROOT / "docs")
    namespace = {}
    for cell in json.loads(Path("search.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert namespace["fit"].valid


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(((?!https?:)[\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_verb():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [verb for verb in VERBS if f"`{verb}`" not in text] == []
