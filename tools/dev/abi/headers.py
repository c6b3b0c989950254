"""What the C headers and the schema declare, as facts: from a subject to what holds of it."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from shell import output_of

Facts = dict[str, str]

_HEADERS = ("coterie.h", "kernel_abi.h", "loader.h", "program_limits.h")
_OURS = ("Coterie_", "COTERIE_")


def describe(include: Path) -> Facts:
    """`include` holds the folder coterie/."""
    compiler: list[str | Path] = ["cc", "-x", "c", "-I", include, "/dev/null"]
    compiler += [f"-includecoterie/{name}" for name in _HEADERS]
    with tempfile.TemporaryDirectory() as scratch:
        # The plugin exports one symbol, so its own debug information says too little.
        library, anchor = Path(scratch, "types.so"), Path(scratch, "anchor.c")
        anchor.write_text("int anchor;\n")
        every_type = ["-g", "-fno-eliminate-unused-debug-types", "-shared"]
        output_of([*compiler, anchor, *every_type, "-o", library])
        corpus = ElementTree.fromstring(output_of(["abidw", "--load-all-types", library]))
    return {
        **dict(_types(corpus)),
        **dict(_macros(output_of([*compiler, "-E", "-dM"]))),
        **dict.fromkeys(_inline_names(include), "there"),
        **dict.fromkeys(_cpp_names(include), "there"),
        **dict(_schema((include / "coterie/program.proto").read_text("utf-8"))),
    }


def _types(corpus: ElementTree.Element) -> Iterator[tuple[str, str]]:
    by_id = {each.attrib["id"]: each for each in corpus.iterfind(".//*[@id]")}

    def type_of(user: ElementTree.Element) -> str:
        used = by_id[user.attrib["type-id"]]
        match used.tag:
            case "pointer-type-def":
                return f"{type_of(used)}*"
            case "qualified-type-def":
                qualifiers = [name for name in ("const", "volatile") if used.get(name)]
                return " ".join([type_of(used), *qualifiers])
            case "array-type-def":
                return type_of(used) + "".join(f"[{each.attrib['length']}]" for each in used)
            case "function-type":
                *parameters, result = map(type_of, used)
                return f"{result}({', '.join(parameters)})"
        return used.attrib["name"]

    for each in corpus.iter():
        name = each.get("name", "")
        if not name.startswith(_OURS):
            continue
        if each.tag == "enumerator":
            yield f"constant {name}", each.attrib["value"]
        elif each.tag == "typedef-decl":
            yield f"typedef {name}", type_of(each)
        elif each.tag == "class-decl" and "size-in-bits" in each.attrib:
            yield f"size {name}", str(int(each.attrib["size-in-bits"]) // 8)
            for member in each.iterfind("data-member"):
                (field,) = member
                offset = int(member.attrib["layout-offset-in-bits"]) // 8
                yield f"field {name}.{field.attrib['name']}", f"{type_of(field)} at {offset}"


def _macros(definitions: str) -> Iterator[tuple[str, str]]:
    for name, body in re.findall(r"^#define (COTERIE_\w+)(.*)", definitions, re.MULTILINE):
        if number := re.fullmatch(r" \(?(\d+)[uUlL]*(?: << (\d+))?\)?", body):
            yield f"constant {name}", str(int(number[1]) << int(number[2] or 0))
        elif parameters := re.match(r"\((.*?)\)", body):
            yield f"macro {name}", f"{parameters[1].count(',') + 1} parameters"
        elif not name.endswith("_H_"):
            yield f"macro {name}", body.strip()


def _public_part(header: Path) -> str:
    hidden = r"//.*?$|^namespace internal \{.*?^\}  // namespace internal|^ private:.*?^\};"
    return re.sub(hidden, "", header.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def _inline_names(include: Path) -> Iterator[str]:
    """What leaves no debug information. The frozen client and kernel hold it to its signature."""
    for header in sorted(include.glob("coterie/**/*.h")):
        public = _public_part(header)
        function = r"^ *(?:\[\[\w+\]\] )?(?:COTERIE_KERNEL_INLINE|static inline) [^(]*?(\w+)\("
        record = r"^(?:struct|class) (?:alignas\(\d+\) )?(\w+) \{"
        for names in re.findall(f"{function}|{record}", public, re.MULTILINE):
            yield f"inline {''.join(names)}"


def _cpp_names(include: Path) -> Iterator[str]:
    """The types, functions and methods of coterie.hpp."""
    type_ = r"^(?:class|struct|using) (\w+) [{:=]"
    function = r"^(?:  )?(?!return )[a-zA-Z][\w:<>*& ]* (\w+)\([^;]*?\)(?: const)? \{"
    for header in sorted(include.glob("coterie/**/*.hpp")):
        for names in re.findall(f"{type_}|{function}", _public_part(header), re.MULTILINE):
            yield f"C++ {''.join(names)}"


def _schema(text: str) -> Iterator[tuple[str, str]]:
    scopes: list[str] = []
    for statement, end in re.findall(r"(.*?)([;{}])", re.sub(r"//.*", "", text), re.DOTALL):
        words = statement.split()
        if end == "{":
            scopes.append(words[-1])
        elif end == "}":
            scopes.pop()
        else:
            name = words[words.index("=") - 1] if "=" in words else words[0]
            yield f"schema {'.'.join([*scopes, name])}", " ".join(words)
