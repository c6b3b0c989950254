"""A release compiles several sources as one, where two private names that are equal would meet.

The compiler refuses most such pairs, but lets a call go to another file's overload.
"""

import re
import unittest
from collections import defaultdict
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PRIVATE_PART = re.compile(r"(?ms)^namespace \{$(.*?)^\}  // namespace$")
DEFINITION = re.compile(
    r"(?m)^(?:(?:class|struct|enum)(?: class| alignas\(\d+\))? (\w+)"
    r"|(?!namespace|static_assert|template|using)[\w\[][^=(\n]*?(\w+)(?:\(|\[\w*\]| =))"
)


def private_names(source: str) -> set[str]:
    """With the namespace of the file."""
    found = re.search(r"(?m)^namespace ([\w:]+) \{$", source)
    parts = "".join(PRIVATE_PART.findall(source))
    return {f"{found and found[1]}::{''.join(names)}" for names in DEFINITION.findall(parts)}


class PrivateNamesTest(unittest.TestCase):
    def test_finds_each_kind_of_name(self) -> None:
        source = (
            "namespace a::b {\nnamespace {\nconstexpr char kText[] = {};\nstruct Pool {\n"
            "  int Inner();\n};\nstd::vector<int> Decode(int x) {\n}\n}  // namespace\n"
            "int Public() {\n"
        )
        self.assertEqual(private_names(source), {"a::b::kText", "a::b::Pool", "a::b::Decode"})

    def test_no_two_sources_of_the_product_share_one(self) -> None:
        files_by_name = defaultdict(list)
        clients = [f"clients/{name}" for name in ("cli", "common", "nccl", "python")]
        for folder in ("runtime", "plugin", *clients):
            for path in sorted((REPOSITORY / folder).rglob("*.cc")):
                for name in private_names(path.read_text("utf-8")):
                    files_by_name[name].append(str(path.relative_to(REPOSITORY)))
        shared = [f"{name}: {files}" for name, files in files_by_name.items() if len(files) > 1]
        self.assertFalse(shared, "\n".join(shared))


if __name__ == "__main__":
    unittest.main()
