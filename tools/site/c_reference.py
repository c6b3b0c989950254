"""Lays out the declarations of the C and C++ headers as pages of Markdown."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from declarations import Declaration

# Each page's title, and the headers that it shows. A name that ends in "/" is a folder.
PAGES = {
    "reference-c.md": (
        "C reference",
        ("coterie/coterie.h", "coterie/loader.h", "coterie/program_limits.h"),
    ),
    "reference-cpp.md": ("C++ reference", ("coterie/coterie.hpp", "coterie/client/")),
    "reference-kernel.md": (
        "Kernel reference",
        ("coterie/kernel.h", "coterie/kernel/", "coterie/kernel_abi.h"),
    ),
}

_COMMON_FIELDS = ("struct_size", "extension_start")
_ABOUT_COMMON_FIELDS = (
    "Every struct that can grow begins with the fields `struct_size` and `extension_start`, which "
    "the tables below leave out. Each function is an entry of the table that `Coterie_Load` gives."
)


class Pages:
    def __init__(self, headers: Mapping[str, Sequence[Declaration]], table: Sequence[str]) -> None:
        """`table` has the names of the plugin's functions."""
        self._headers = headers
        self._function_of = {f"Coterie_{name}_Args": name for name in table}
        self._shown: set[str] = set()
        # Comments link the names of functions and of documented C types.
        documented = (
            self._title(each)
            for each in headers["coterie/coterie.h"]
            if each.kind == "struct" or (each.kind == "typedef" and each.comment)
        )
        self._linked = re.compile(rf"(?<![\w:])({'|'.join(documented)})\b")

    def render(self) -> dict[str, str]:
        """Each page's text. Raises ValueError if a header or a function is on no page."""
        pages = {name: self._page(title, parts) for name, (title, parts) in PAGES.items()}
        if left_out := {*self._headers, *self._function_of} - self._shown:
            raise ValueError(f"the references leave out {', '.join(sorted(left_out))}")
        return pages

    def _page(self, title: str, parts: Sequence[str]) -> str:
        blocks = [f"# {title}", _ABOUT_COMMON_FIELDS if "coterie/coterie.h" in parts else ""]
        for part in parts:
            for header in sorted(self._headers):
                if header == part or (part.endswith("/") and header.startswith(part)):
                    self._shown.add(header)
                    blocks.append(f"## `{header}`")
                    blocks += self._all_blocks(self._headers[header], "###")
        text = "\n\n".join(filter(None, blocks))
        # Declarations with nothing between them share a block of code.
        return text.replace("\n```\n\n```cpp\n", "\n") + "\n"

    def _title(self, declaration: Declaration) -> str:
        return self._function_of.get(declaration.name, declaration.name)

    def _all_blocks(self, declarations: Sequence[Declaration], level: str) -> Iterator[str]:
        """Overloads share a heading."""
        heading = ""
        for declaration in declarations:
            for block in self._blocks(declaration, level):
                if block != heading:
                    yield block
                if block.startswith(f"{level} "):
                    heading = block

    def _blocks(self, declaration: Declaration, level: str) -> Iterator[str]:
        name, kind = declaration.name, declaration.kind
        prose = self._prose(declaration.comment)
        self._shown.add(name)
        if kind == "note":
            banner = re.fullmatch(r"-+ (.*) -+", declaration.comment)
            yield f"## {banner[1]}" if banner else prose
        elif kind == "enum":
            yield prose
            yield self._table("Constant", "Value", declaration.members)
        elif not prose and kind not in ("class", "struct", "function"):
            # A macro with neither a comment nor a plain value is a helper of the header.
            if kind != "define" or re.fullmatch(r"#define \w+ [\d(].*", declaration.code):
                yield f"```cpp\n{declaration.code}\n```"
        else:
            yield f"{level} {self._title(declaration)}"
            code = declaration.code
            if name in self._function_of:
                code = f"Coterie_Error* {self._title(declaration)}({name}* args);"
            yield f"```cpp\n{code}\n```"
            yield prose
            fields = [each for each in declaration.members if each.kind == "variable"]
            yield self._table("Field", "Type", [f for f in fields if f.name not in _COMMON_FIELDS])
            methods = [each for each in declaration.members if each.kind != "variable"]
            yield from self._all_blocks(methods, level + "#")

    def _table(self, subject: str, detail: str, members: Sequence[Declaration]) -> str:
        if not members:
            return ""
        rows = [f"| {subject} | {detail} | Notes |", "|---|---|---|"]
        for member in members:
            notes = " ".join(self._prose(member.comment).split())
            notes = re.sub(r"^out\b", "**out**", notes)
            rows.append(f"| `{member.name}` | `{member.code}` | {notes} |")
        return "\n".join(rows)

    def _prose(self, comment: str) -> str:
        """A comment is nearly Markdown already. Lines that are indented outside a list are code."""
        blocks = []
        for paragraph in re.sub(r"\s+(Counterpart:)", r"\n\n\1", comment).split("\n\n"):
            if paragraph.startswith("- "):
                blocks.append(self._inline(paragraph))
                continue
            for part in filter(str.strip, re.split(r"(?m)((?:^  .*\n?)+)", paragraph)):
                if part.startswith("  "):
                    blocks.append(f"```text\n{textwrap.dedent(part).strip()}\n```")
                else:
                    blocks.append(self._inline(part.strip()))
        return "\n\n".join(blocks).replace("Counterpart:", "**Counterpart:**")

    def _inline(self, text: str) -> str:
        pieces = re.split(r"(`[^`]*`)", text)
        pieces[::2] = map(self._outside_code, pieces[::2])
        return "".join(pieces)

    def _outside_code(self, text: str) -> str:
        text = text.replace("<", "&lt;")
        text = re.sub(r"\*(\w+)\*|([*\[])", lambda it: it[0] if it[1] else "\\" + it[2], text)
        text = self._linked.sub(lambda it: f"[{it[1]}](reference-c.md#{it[1].lower()})", text)
        return re.sub(r"docs/(\w+\.md)", r"[docs/\1](\1)", text)
