"""MkDocs hooks that bring files from outside docs/ into the site.

Links in the Markdown are written to work in the repository. For the site, the README, the guide
for contributors and each source file or folder that a page links to become pages too. A link to
something that does not exist is left as it is, and MkDocs then fails on it.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
TOP_PAGES = {"index.md": ROOT / "README.md", "contributing.md": ROOT / "CONTRIBUTING.md"}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def _origin(address: str) -> Path:
    return TOP_PAGES.get(address, DOCS / address)


def _address(path: Path) -> str:
    """Where a file or folder of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    addresses = {origin: address for address, origin in TOP_PAGES.items()}
    return addresses.get(path) or f"source/{str(path.relative_to(ROOT)).lstrip('.')}.md"


def _listing(path: Path) -> str:
    sources = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return f"# `{path.relative_to(ROOT)}`\n\n" + "\n".join(
        f"## `{source.name}`\n\n````\n{source.read_text(errors='replace')}````\n"
        for source in sources
    )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for address, origin in TOP_PAGES.items():
        files.append(File.generated(config, address, content=origin.read_text()))
    for page in files.documentation_pages():
        for link in RELATIVE_LINK.findall(page.content_string):
            path = (_origin(page.src_uri).parent / link).resolve()
            if path.exists() and not files.get_file_from_path(address := _address(path)):
                text, unlisted = _listing(path), InclusionLevel.NOT_IN_NAV
                files.append(File.generated(config, address, content=text, inclusion=unlisted))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    address = page.file.src_uri

    def relocated(link: re.Match[str]) -> str:
        path = (_origin(address).parent / link[0]).resolve()
        return os.path.relpath(_address(path), Path(address).parent) if path.exists() else link[0]

    return markdown if address.startswith("source/") else RELATIVE_LINK.sub(relocated, markdown)
