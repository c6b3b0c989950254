"""Runs Doxygen on the public headers, and reads their declarations from its XML."""

import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, parse

import doxygen_filter

_HERE = Path(__file__).resolve().parent
_LINE_WIDTH = 80


@dataclass(frozen=True)
class Declaration:
    # One of Doxygen's kinds, such as "struct", "function" or "enum", or "note" for a lone comment.
    kind: str
    name: str
    # The declaration as it is written, without a body. For a field, only its type.
    code: str
    comment: str
    line: int
    # A record's public members, or an enum's values.
    members: list["Declaration"] = field(default_factory=list)


def read(root: Path) -> dict[str, list[Declaration]]:
    """The declarations of each header in their order, by the name under which it is included."""
    # The members of an inline namespace are listed twice, under one id.
    elements: dict[str | None, Element] = {}
    with tempfile.TemporaryDirectory() as scratch:
        _run_doxygen(root, Path(scratch))
        for path in sorted(Path(scratch, "xml").glob("*.xml")):
            for compound in parse(path).iterfind("compounddef"):
                elements |= {element.get("id"): element for element in _top_level(compound)}
    found = defaultdict(list)
    for element in elements.values():
        found[_location(element)["file"].partition("c_api/")[2]].append(_declaration(element))
    return {header: sorted(each, key=lambda one: one.line) for header, each in found.items()}


def _run_doxygen(root: Path, output: Path) -> None:
    command = shlex.join([sys.executable, "-S", doxygen_filter.__file__])
    settings = (_HERE / "Doxyfile").read_text("utf-8")
    settings += f'OUTPUT_DIRECTORY = "{output}"\nINPUT_FILTER = "{command}"\n'
    subprocess.run(["doxygen", "-"], cwd=root, input=settings, text=True, check=True)


def _top_level(compound: Element) -> Iterator[Element]:
    if compound.get("kind") in ("file", "namespace"):
        yield from compound.iterfind("sectiondef/memberdef")
    elif compound.get("kind") in ("class", "struct") and compound.get("prot") == "public":
        yield compound


def _location(element: Element) -> dict[str, str]:
    location = element.find("location")
    return {} if location is None else location.attrib


def _text(element: Element, tag: str) -> str:
    child = element.find(tag)
    text = "" if child is None else " ".join("".join(child.itertext()).split())
    if tag == "initializer":
        return text
    # Doxygen writes "T< U > *name", and the headers write "T<U>* name".
    text = re.sub(r"(?<=<) | (?=>)", "", text)
    return re.sub(r" ([*&]+)(\w?)", lambda it: f"{it[1]} {it[2]}".rstrip(), text)


def _declaration(element: Element) -> Declaration:
    name = _text(element, "name") or _text(element, "compoundname").rpartition("::")[2]
    kind = "note" if name.startswith(doxygen_filter.NOTE) else element.get("kind", "value")
    comment = "\n\n".join(
        (each.text or "").strip("\n") for each in element.iterfind("detaileddescription//verbatim")
    )
    public = element.findall("sectiondef/memberdef[@prot='public']")
    members = sorted(map(_declaration, public), key=lambda member: member.line)
    members += map(_declaration, element.iterfind("enumvalue"))
    line = int(_location(element).get("line", 0))
    return Declaration(kind, name, _code(element, kind, name), comment, line, members)


def _code(element: Element, kind: str, name: str) -> str:
    type_, value = _text(element, "type"), _text(element, "initializer")
    match kind:
        case "function":
            return _template(element) + _signature(element, f"{type_} {name}".strip())
        case "class" | "struct":
            return f"{_template(element)}{kind} {name};"
        case "typedef" if _text(element, "definition").startswith("using"):
            return f"{_template(element)}using {name} = {type_};"
        case "typedef":
            return f"typedef {type_} {name}{_text(element, 'argsstring')};".replace("(* ", " (*")
        case "define":
            parameters = ", ".join(_text(each, "defname") for each in element.iterfind("param"))
            return f"#define {name}({parameters})" if parameters else f"#define {name} {value}"
        case "variable" if element.get("constexpr") == "yes":
            return f"{_template(element)}{type_} {name};"
        case "variable":
            return type_ + _text(element, "argsstring")
    return value.removeprefix("= ")


def _template(element: Element) -> str:
    """Leaves out the unnamed parameters, which only constrain the others."""
    parameters = [
        f"{_text(each, 'type')} {_text(each, 'declname')}".strip()
        for each in element.iterfind("templateparamlist/param")
    ]
    named = [each for each in parameters if each != "typename"]
    return f"template <{', '.join(named)}>\n" if named else ""


def _signature(function: Element, start: str) -> str:
    parameters = []
    for each in function.iterfind("param"):
        default = _text(each, "defval")
        declared = f"{_text(each, 'type')} {_text(each, 'declname')}".strip()
        parameters.append(f"{declared} = {default}" if default else declared)
    end = ") const" if function.get("const") == "yes" else ")"
    end += " = delete;" if _text(function, "argsstring").endswith("=delete") else ";"
    line = f"{start}({', '.join(parameters)}{end}"
    if len(line) <= _LINE_WIDTH:
        return line
    return f"{start}(\n    " + ",\n    ".join(parameters) + end
