"""MkDocs calls these functions to add the README, the references and the linked source files."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

import c_reference
import declarations
import links
import navigation
import python_reference

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE.parents[1]
_LANGUAGES = {".h": "cpp", ".cu": "cuda", ".txtpb": "text", "": "text"}


def _read(path: str) -> str:
    return (_ROOT / path).read_text("utf-8")


def on_config(config: MkDocsConfig) -> None:
    references = [{title: page} for page, (title, _) in c_reference.PAGES.items()]
    references.append({python_reference.TITLE: python_reference.PAGE})
    *for_users, for_maintainers = navigation.from_readme(
        links.relink("README.md", _read("README.md"))
    )
    config.nav = [{"Overview": "index.md"}, *for_users, {"Reference": references}, for_maintainers]


def _references() -> dict[str, str]:
    table = re.findall(r"(?m)^ +X\((\w+)\)", _read("c_api/coterie/coterie.h"))
    pages = c_reference.Pages(declarations.read(_ROOT), table).render()
    return {**pages, python_reference.PAGE: python_reference.render(_ROOT)}


def _listing(path: str) -> str:
    suffix = Path(path).suffix
    language = _LANGUAGES.get(suffix, suffix.removeprefix("."))
    unsearched = "---\nsearch:\n  exclude: true\n---\n"
    return f"{unsearched}\n# `{path}`\n\n````{language}\n{_read(path)}````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    written = [*links.OUTSIDE_DOCS, *(f"docs/{f.src_uri}" for f in files.documentation_pages())]
    sources = {path for page in written for path in links.linked_sources(page, _read(page))}
    # A file that does not exist gets no page, and MkDocs then reports each link to it.
    added = {
        links.source_page(path): _listing(path) for path in sources if (_ROOT / path).is_file()
    }
    added |= {name: links.relink(path, _read(path)) for path, name in links.OUTSIDE_DOCS.items()}
    added |= _references()
    added["style.css"] = (_HERE / "style.css").read_text("utf-8")
    for name, text in added.items():
        files.append(
            File.generated(config, name, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
        )
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    is_in_docs = page.file.generated_by is None
    return links.relink(f"docs/{page.file.src_uri}", markdown) if is_in_docs else markdown
