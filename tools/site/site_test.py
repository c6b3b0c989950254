"""The parts of the site's build that need neither Doxygen nor MkDocs."""

import unittest

import c_reference
import doxygen_filter
import links
import native_docstrings
import navigation
from declarations import Declaration


class LinksTest(unittest.TestCase):
    def test_pages_and_sources_get_their_places_on_the_site(self):
        text = "[a](docs/a.md#b) [c](CHANGELOG.md) [`d`](c_api/d.h) [e](https://e) [f](#f)"
        self.assertEqual(
            links.relink("README.md", text),
            "[a](a.md#b) [c](changelog.md) [`d`](source/c_api-d.h.md) [e](https://e) [f](#f)",
        )
        self.assertEqual(list(links.linked_sources("README.md", text)), ["c_api/d.h"])
        self.assertEqual(links.relink("docs/a.md", "[b](../README.md)"), "[b](index.md)")

    def test_code_is_left_alone(self):
        text = "`x[0](../y)`\n```cpp\n[&](int z) {}\nf[1](../y)\n```\n"
        self.assertEqual(links.relink("docs/a.md", text), text)


class NavigationTest(unittest.TestCase):
    def test_each_table_of_pages_is_a_section(self):
        readme = (
            "| Speed |\n|---|\n| [No](no.md) |\n\n## Documentation\n\n"
            "| Learn | Topic |\n|---|---|\n| [A](a.md), [B](b.md) | [Not](not.md) |\n\n"
            "| Change | Topic |\n|---|---|\n| [C](c.md) | |\n"
        )
        self.assertEqual(
            navigation.from_readme(readme),
            [{"Learn": [{"A": "a.md"}, {"B": "b.md"}]}, {"Change": [{"C": "c.md"}]}],
        )


class FilterTest(unittest.TestCase):
    def test_a_comment_belongs_to_what_follows_it_or_to_its_line_or_stands_alone(self):
        header = "\n/* Rules,\n * alone. */\n\n// Before.\nint a;\nint b; /* Beside. */\n"
        marked = doxygen_filter.mark_comments(header)
        self.assertEqual(
            marked.replace("@verbatim\n", "").replace("\n@endverbatim", ""),
            "\n/** Rules,\nalone. */\n#define COTERIE_NOTE_1\n\n"
            "/** Before. */\nint a;\nint b; /**< Beside. */\n",
        )


class ReferenceTest(unittest.TestCase):
    def render(self, table):
        fields = [
            Declaration("variable", "struct_size", "size_t", "", 2),
            Declaration("variable", "total", "int", "out: the\nsum", 3),
        ]
        comment = "Like Thing_Sum, on a[i].\nCounterpart: MPI_Reduce."
        function = Declaration("struct", "Coterie_Thing_Sum_Args", "", comment, 1, fields)
        return c_reference.Pages({"coterie/coterie.h": [function]}, table).render()

    def test_an_argument_struct_is_shown_as_its_function(self):
        self.assertEqual(
            self.render(["Thing_Sum"])["reference-c.md"].partition("### ")[2],
            "Thing_Sum\n\n```cpp\nCoterie_Error* Thing_Sum(Coterie_Thing_Sum_Args* args);\n```\n\n"
            "Like [Thing_Sum](reference-c.md#thing_sum), on a\\[i].\n\n"
            "**Counterpart:** MPI_Reduce.\n\n"
            "| Field | Type | Notes |\n|---|---|---|\n| `total` | `int` | **out**: the sum |\n",
        )

    def test_a_function_that_is_left_out_fails_the_build(self):
        with self.assertRaisesRegex(ValueError, "Thing_Lost"):
            self.render(["Thing_Sum", "Thing_Lost"])


class DocstringsTest(unittest.TestCase):
    def test_takes_the_last_literal_argument_of_each_binding(self):
        source = """
          nb::class_<C, Handle>(module, "Comm", "A " "rank.")
              .def("sum", [](int) { Fail("no"); }, arg("how") = "sum", R"(Says "hi", )" "twice.")
              .def("bare", &Bare, arg("how") = "sum");
          module.def("free", &Free, "No method.");
        """
        self.assertEqual(
            dict(native_docstrings.find(source)),
            {"Comm": "A rank.", "Comm.sum": 'Says "hi", twice.'},
        )


if __name__ == "__main__":
    unittest.main()
