"""The manual's examples are code that the tests build or run, and its links lead somewhere.

tests/clients/python/test_manual.py runs those in Python.
"""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
BUILT = [
    *REPOSITORY.glob("clients/examples/**/*.c*"),
    REPOSITORY / "tests/packaging/CMakeLists.txt",
]


def examples(languages):
    pattern = rf"(?ms)^```(?:{languages})\n(.*?)^```$"
    found = [code for page in PAGES for code in re.findall(pattern, page.read_text("utf-8"))]
    assert found, languages
    return found


def unindented(code):
    return re.sub(r"(?m)^ +", "", code)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class ManualTest(unittest.TestCase):
    def test_compiled_examples_are_excerpts_of_what_is_built(self):
        sources = [unindented(path.read_text("utf-8")) for path in BUILT]
        for code in examples("c|cpp|cmake"):
            self.assertTrue(any(unindented(code) in source for source in sources), code)

    def test_every_option_and_algorithm_has_a_row(self):
        for page, mistake in (("options.md", "no_such=1"), ("tuning.md", "algorithm=no_such")):
            command = [os.environ["COTERIE_TEST_COMMAND"], "bench", f"--option={mistake}"]
            refusal = subprocess.run(command, capture_output=True, text=True, check=False).stderr
            accepted = re.search(r"(?:options are|one of auto,) (.*)", refusal)[1].split(", ")
            text = (REPOSITORY / "docs" / page).read_text("utf-8")
            first_cells = "".join(re.findall(r"(?m)^\| (`.*?) \|", text))
            self.assertEqual([name for name in accepted if f"`{name}`" not in first_cells], [])

    def test_the_tuning_file_loads(self):
        for text in examples("json"):
            with tempfile.NamedTemporaryFile("w") as file:
                print(text, file=file, flush=True)
                flags = ["--backend=host", "--max-bytes=8", f"--option=tuning_file={file.name}"]
                subprocess.run([os.environ["COTERIE_TEST_COMMAND"], "bench", *flags], check=True)

    def test_commands_use_flags_that_exist(self):
        lines = "".join(examples("sh"))
        calls = re.findall(r"(?m)(?:^| )coterie (bench|check|tune)\b([^#\n]*)", lines)
        self.assertTrue(calls)
        for name, arguments in calls:
            usage = subprocess.check_output([os.environ["COTERIE_TEST_COMMAND"], name, "--help"])
            for flag in re.findall(r"--[\w-]+", arguments):
                self.assertIn(f"{flag} ", usage.decode())

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(
                r"\]\((?!https:)(.*?)(?:#(.*?))?\)", page.read_text("utf-8")
            ):
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_readme_lists_every_page(self):
        tables = PAGES[0].read_text("utf-8").partition("\n## Documentation\n")[2]
        for page in PAGES[1:]:
            self.assertIn(f"(docs/{page.name})", tables)


if __name__ == "__main__":
    unittest.main()
