"""A MkDocs hook that lets the manual link to files and folders outside docs/.

Each one that a page links to becomes a page under source/, so one relative link works both in the
repository and in the site. A link to a missing file is left for MkDocs to report.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
LEXERS = {".pxd": "cython", ".pxi": "cython", ".pyi": "python", ".sbatch": "sh", ".service": "ini"}


def site_path(path: Path) -> Path:
    """Where the page for a file or folder would be, if it were in docs/."""
    if path.is_relative_to(DOCS):
        return path
    # The extra suffix also keeps MkDocs from taking a README.md for its folder's index.
    return DOCS / "source" / f"{path.relative_to(ROOT)}.md"


def as_markdown(path: Path) -> str:
    """A page's own text, a folder's listing, or a source file in a code block."""
    title = f"# `{path.relative_to(ROOT)}`\n\n"
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if child.name[0] not in "._")
        listing = "".join(f"- `{name}`\n" for name in names)
        return title + listing.replace("`README.md`", f"[`README.md`]({path.name}/README.md)")
    text = path.read_text("utf-8", errors="replace")
    if path.suffix == ".md":
        return text
    return f"{title}````{LEXERS.get(path.suffix, path.suffix[1:])}\n{text}\n````\n"


def relink(text: str, page: Path, linked: list[Path]) -> str:
    """Points the page's links at the site's pages, and adds those outside docs/ to `linked`."""

    def replace(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if not target.exists() or ROOT not in target.parents:
            return link[0]
        if not target.is_relative_to(DOCS) and target not in linked:
            linked.append(target)
        return os.path.relpath(site_path(target), site_path(page).parent)

    return LINK_TARGET.sub(replace, text)


def on_files(files: Files, config: MkDocsConfig) -> None:
    linked: list[Path] = []
    for file in files.documentation_pages():
        file.content_string = relink(file.content_string, DOCS / file.src_uri, linked)
    for path in linked:  # which grows, since these pages have links too
        text = as_markdown(path)
        if path.is_dir() or path.suffix == ".md":
            text = relink(text, path, linked)
        uri = str(site_path(path).relative_to(DOCS))
        files.append(File.generated(config, uri, content=text, inclusion=InclusionLevel.NOT_IN_NAV))
