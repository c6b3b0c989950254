"""Marks a header's plain comments as documentation for Doxygen, and prints the result.

Doxygen is told to keep their text as it is. A comment that stands alone, such as a section's rules,
is attached to a macro that is made up for it, so that it keeps its place among the declarations.
"""

import re
import sys
from pathlib import Path

NOTE = "COTERIE_NOTE_"

_COMMENT = re.compile(
    r"(?P<code>^[^\n/]*?)(?:/\*(?P<block>.*?)\*/|(?P<lines>//[^\n]*(?:\n *//[^\n]*)*))", re.M | re.S
)


def _text_of(comment: re.Match[str]) -> str:
    if comment["block"] is not None:
        return re.sub(r"\n *\*(?: |$)", "\n", comment["block"], flags=re.M).strip()
    lines = (re.sub(r"^ *// ?", "", line) for line in comment["lines"].split("\n"))
    return "\n".join(line for line in lines if not line.startswith("NOLINT"))


def mark_comments(header: str) -> str:
    def mark(comment: re.Match[str]) -> str:
        code, text = comment["code"], _text_of(comment)
        if code.startswith(("#endif", "}  ")) or not text:
            return code
        kept = f"@verbatim\n{text}\n@endverbatim */"
        if code.strip():
            return f"{code}/**< {kept}"
        if comment.start() == 0 or header.startswith("\n\n", comment.end()):
            return f"/** {kept}\n#define {NOTE}{comment.start()}"
        return f"{code}/** {kept}"

    return _COMMENT.sub(mark, header)


if __name__ == "__main__":
    print(mark_comments(Path(sys.argv[1]).read_text("utf-8")))
