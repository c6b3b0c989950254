"""Reads the docstrings of the extension module from its C++ sources, with nothing built."""

import re
from collections.abc import Iterator

_STRING = r'R"\((.*?)\)"|"((?:[^"\\]|\\.)*)"'
_BINDING = re.compile(r"nb::class_<[^>]*>(?: \w+)?\(|\.def(?:_\w+)?\(")


def find(source: str) -> Iterator[tuple[str, str]]:
    """Gives pairs of a name, such as "Event" or "Event.wait", and its docstring."""
    owner = None
    for binding in _BINDING.finditer(source):
        texts = _string_arguments(source, binding.end())
        if binding[0].startswith("nb::class_"):
            name = owner = texts[0]
        elif owner and texts and not source.endswith("module", 0, binding.start()):
            name = f"{owner}.{texts[0]}"
        else:
            continue
        if len(texts) > 1:
            yield name, texts[-1]


def _string_arguments(source: str, start: int) -> list[str]:
    """The arguments of the call at `start` that are string literals and nothing else."""
    texts: list[str] = []
    depth, previous = 0, ","
    for token in re.compile(rf"{_STRING}|\S", re.S).finditer(source, start):
        text = token[1] or token[2]
        if text is None:
            depth += (token[0] in "({") - (token[0] in ")}")
            previous = token[0]
            if depth < 0:
                break
        elif depth == 0 and previous == ",":
            texts.append(text)
            previous = "literal"
        elif depth == 0 and previous == "literal":
            texts[-1] += text
    return texts
