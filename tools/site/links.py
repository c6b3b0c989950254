"""Turns links between the repository's files into links between the site's pages.

The pages are written to be read in the repository too, so they link to files by their paths.
"""

import posixpath
import re
from collections.abc import Iterator

# The Markdown files outside docs/, and their names on the site.
OUTSIDE_DOCS = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
SOURCES = "source/"

# Matches code as well, so that what looks like a link inside it is passed over.
_LINK = re.compile(r"(?ms)^```.*?^```|`[^`]*`|\]\((?!\w+:|#)(?P<path>[^)#\s]+)")


def _in_repository(page: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), path))


def _on_site(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return OUTSIDE_DOCS.get(path) or source_page(path)


def source_page(path: str) -> str:
    """The page that shows a source file."""
    return f"{SOURCES}{path.replace('/', '-')}.md"


def linked_sources(page: str, text: str) -> Iterator[str]:
    """The paths of the source files that the page links to."""
    for link in _LINK.finditer(text):
        if link["path"] and _on_site(path := _in_repository(page, link["path"])).startswith(
            SOURCES
        ):
            yield path


def relink(page: str, text: str) -> str:
    """`page` is the path in the repository of the file that has this text."""

    def replace(link: re.Match[str]) -> str:
        return f"]({_on_site(_in_repository(page, link['path']))}" if link["path"] else link[0]

    return _LINK.sub(replace, text)
