"""Adds to the site what is not in docs/: the top-level pages, the schemas and the API reference."""

import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
TOP_LEVEL_PAGES = {"index.md": "README.md", "contributing.md": "CONTRIBUTING.md"}
API_PAGES = {"api.md": ("Python API", "bernhf"), "api-plot.md": ("Plotting API", "bernhf.plot")}


def api_page(title, module):
    """Return a page with an entry for each public function of the module, and then each class."""
    namespace = import_module(module)
    entries = [f"# {title}"]
    for name in sorted(namespace.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(namespace, name)
        if callable(member):
            entries.append(f"::: {member.__module__}.{member.__name__}")
    return "\n\n".join(entries)


def on_files(files, config):
    for page, source in TOP_LEVEL_PAGES.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        files.append(File.generated(config, page, content=text))
    for page, (title, module) in API_PAGES.items():
        files.append(File.generated(config, page, content=api_page(title, module)))
    for schema in (ROOT / "schemas").glob("*.json"):
        files.append(File.generated(config, f"schemas/{schema.name}", abs_src_path=str(schema)))
    return files


def on_page_markdown(markdown, **_):
    """Links are written for the repository. On the site, all pages lie in one folder."""
    markdown = re.sub(r"\]\((docs|\.\.)/", "](", markdown)
    for page, source in TOP_LEVEL_PAGES.items():
        markdown = markdown.replace(f"]({source}", f"]({page}")
    return markdown
