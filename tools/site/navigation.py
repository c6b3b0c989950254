"""Reads the site's navigation from the README's tables of pages, so that pages are listed once."""

import re

Navigation = list[dict[str, list[dict[str, str]]]]


def from_readme(readme: str) -> Navigation:
    """`readme` has the site's links. Each table gives a section, which its first heading names."""
    sections = []
    for table in re.findall(r"(?m)(?:^\|.*\n)+", readme.partition("\n## Documentation\n")[2]):
        title, _rule, *cells = (row.split("|")[1].strip() for row in table.splitlines())
        links = re.findall(r"\[(.*?)\]\((.*?)\)", " ".join(cells))
        sections.append({title: [{name: page} for name, page in links]})
    return sections
