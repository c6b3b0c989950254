"""Edits copies of the interfaces, and asks the checker what it makes of each edit."""

import shutil
import tempfile
import unittest
from pathlib import Path

from abi import callers, freeze, headers, python_names, rules
from abi.release import Release, releases
from shell import ROOT, DevError

RELEASE = releases()[0]
NEXT_MINOR = ("#define COTERIE_API_MINOR 0", "#define COTERIE_API_MINOR 1")
VERSIONS = dict.fromkeys((rules.MINOR, rules.KERNEL_VERSION, rules.FORMAT_VERSION), "1")
LAST_FIELD = """Coterie_Blob* blob;
} Coterie_Blob_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Blob_Destroy_Args, blob);"""
NEW_FIELD = LAST_FIELD.replace("blob;", "blob; int added;").replace("blob)", "added)")


class EditTest(unittest.TestCase):
    def edited(self, folder, name, edits):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        copy = shutil.copytree(folder, Path(scratch.name, "copy"))
        text = (copy / name).read_text()
        for old, new in edits:
            self.assertIn(old, text)
            text = text.replace(old, new, 1)
        (copy / name).write_text(text)
        return copy


class HeadersTest(EditTest):
    frozen = headers.describe(RELEASE.include)

    def check_edit(self, *edits, name="coterie.h"):
        include = self.edited(RELEASE.include, f"coterie/{name}", edits)
        return "\n".join(rules.breaches(self.frozen, headers.describe(include)))

    def test_a_comment_may_change(self):
        self.assertEqual(self.check_edit(("Abseil's status codes", "Codes")), "")

    def test_a_reordered_field_fails(self):
        major, minor = "  int32_t major_version;\n", "  int32_t minor_version;\n"
        breaches = self.check_edit((major + minor, minor + major), NEXT_MINOR)
        self.assertIn("field Coterie_ApiVersion.major_version has changed", breaches)

    def test_a_field_of_another_type_fails(self):
        breaches = self.check_edit(("  int32_t type;", "  float type;"), NEXT_MINOR)
        self.assertIn("field Coterie_Extension.type has changed", breaches)

    def test_a_changed_enum_value_fails(self):
        breaches = self.check_edit(("CODE_DATA_LOSS = 15", "CODE_DATA_LOSS = 17"), NEXT_MINOR)
        self.assertEqual(breaches, "constant COTERIE_CODE_DATA_LOSS has changed from '15' to '17'")

    def test_a_removed_entry_fails(self):
        breaches = self.check_edit(("X(Executor_Run)", ""), NEXT_MINOR)
        self.assertIn("field Coterie_Api.Executor_Run is gone", breaches)
        self.assertIn("size Coterie_Api has changed", breaches)

    def test_an_entry_in_the_middle_fails(self):
        breaches = self.check_edit(
            ("X(Error_Create)", "X(Added) X(Error_Create)"),
            ("/* Applies X", "typedef struct Added Coterie_Added_Args;\n/* Applies X"),
            NEXT_MINOR,
        )
        self.assertIn("field Coterie_Api.Added is new, and not at the struct's end", breaches)

    def test_an_addition_must_raise_the_minor_version(self):
        for addition in (
            (LAST_FIELD, NEW_FIELD),
            ("UNAUTHENTICATED = 16", "UNAUTHENTICATED = 16, COTERIE_CODE_ADDED = 17"),
        ):
            with self.subTest(addition[1]):
                self.assertIn("COTERIE_API_MINOR must rise", self.check_edit(addition))
                self.assertEqual(self.check_edit(addition, NEXT_MINOR), "")

    def test_todays_additions_pass_only_with_their_minor_version(self):
        today = headers.describe(callers.TODAY)
        self.assertEqual(rules.breaches(self.frozen, today), [])
        (breach,) = rules.breaches(self.frozen, today | {rules.MINOR: self.frozen[rules.MINOR]})
        self.assertIn("COTERIE_API_MINOR must rise", breach)
        self.assertIn("field Coterie_Client_Create_Args.on_failure", breach)
        self.assertIn("field Coterie_Error_GetInfo_Args.devices_at_fault", breach)

    def test_a_new_field_must_count_in_the_size(self):
        breaches = self.check_edit((LAST_FIELD, NEW_FIELD.replace("added)", "blob)")), NEXT_MINOR)
        self.assertIn("Coterie_Blob_Destroy_Args_STRUCT_SIZE leaves it out", breaches)

    def test_a_struct_without_a_size_cannot_grow(self):
        breaches = self.check_edit(
            ("} Coterie_Buffer;", "int added; } Coterie_Buffer;"), NEXT_MINOR
        )
        self.assertIn("Coterie_Buffer.added is new, in a struct that never grows", breaches)

    def test_a_renamed_kernel_function_fails(self):
        breaches = self.check_edit(("int NumRanks(", "int Size("), name="kernel.h")
        self.assertIn("inline NumRanks is gone", breaches)
        self.assertIn("must rise, because of inline Size", breaches)

    def test_a_private_kernel_function_may_be_renamed(self):
        self.assertEqual(self.check_edit(("void Fail(", "void Stop("), name="kernel/barrier.h"), "")

    def test_a_renamed_name_of_the_cpp_header_fails(self):
        today = headers.describe(callers.TODAY)
        edits = [("void AllReduce(", "void Sum("), ("size_t NumRanks(", "size_t Size(")]
        edited = self.edited(callers.TODAY, "coterie/client/collectives.hpp", edits)
        gone = [each for each in rules.breaches(today, headers.describe(edited)) if "gone" in each]
        self.assertEqual(gone, ["C++ AllReduce is gone"])

    def test_a_limit_may_rise(self):
        breaches = self.check_edit(("(1 << 16)", "(1ull << 32)"), name="program_limits.h")
        self.assertRegex(breaches, r"^COTERIE_API_MINOR must rise, because of constant \w+$")

    def test_a_required_field_of_the_schema_fails(self):
        addition = ("message Program {", "message Program { required bool added = 99;")
        self.assertIn("added is new and required", self.check_edit(addition, name="program.proto"))

    def test_a_renumbered_field_of_the_schema_fails(self):
        breaches = self.check_edit(("num_replicas = ", "num_replicas = 10"), name="program.proto")
        self.assertIn("num_replicas has changed", breaches)


class NamesTest(EditTest):
    package = ROOT / "clients/python"

    def check_edit(self, name, *edits):
        frozen = python_names.describe(self.package) | VERSIONS
        today = python_names.describe(self.edited(self.package, name, edits)) | VERSIONS
        return "\n".join(rules.breaches(frozen, today | {rules.MINOR: "2"}))

    def test_a_python_name_must_stay(self):
        breaches = self.check_edit("coterie/__init__.py", ('    "Client",\n', ""))
        self.assertIn("python coterie.Client is gone", breaches)

    def test_a_new_parameter_needs_a_default(self):
        name, method = "coterie/_native/__init__.pyi", "def group(self"
        breaches = self.check_edit(name, (method, method + ", added"))
        self.assertIn("Communicator.group(added) is new, and has no default", breaches)
        self.assertEqual(self.check_edit(name, (method, method + ", added=0")), "")

    def test_a_parameter_keeps_its_name(self):
        edit = ("nbytes: int, *, device_ordinal", "nbytes: int, /, *, device_ordinal")
        self.assertIn("(client) by name is gone", self.check_edit("coterie/_memory.py", edit))

    def test_a_flag_must_stay(self):
        frozen = RELEASE.facts()
        today = {subject: fact for subject, fact in frozen.items() if "--warmup" not in subject}
        self.assertEqual(rules.breaches(frozen, today), ["command bench --warmup is gone"])


class FreezeTest(EditTest):
    def test_an_edit_of_a_frozen_file_fails(self):
        copy = self.edited(RELEASE.folder, "include/coterie/coterie.h", [NEXT_MINOR])
        with self.assertRaisesRegex(DevError, "these have: include/coterie/coterie.h$"):
            Release(copy).check_seal()

    def test_a_release_is_frozen_once(self):
        with self.assertRaisesRegex(DevError, "frozen already"):
            freeze.begin(self.edited(RELEASE.folder.parent, "1.0/names.json", []), "1.0")

    def test_only_a_check_that_passes_leaves_a_seal(self):
        def interrupted():
            raise KeyboardInterrupt

        release = freeze.begin(self.edited(RELEASE.folder.parent, "1.0/names.json", []), "1.999")
        with self.assertRaises(KeyboardInterrupt):
            freeze.seal(release, interrupted)
        self.assertFalse(release.seal.exists())
        self.assertFalse(freeze.seal(release, lambda: False))
        self.assertFalse(release.seal.exists())
        self.assertTrue(freeze.seal(release, release.seal.exists))
        release.check_seal()

    def test_the_next_release_inherits_only_what_was_typed(self):
        frozen = self.edited(RELEASE.folder.parent, "1.0/names.json", [])
        folder = freeze.begin(frozen, "1.999").folder
        self.assertTrue((folder / "client/main.c").exists())
        self.assertEqual([path.name for path in folder.glob("programs/*")], ["typed.txtpb"])
        with self.assertRaisesRegex(DevError, "not finished"):
            releases(frozen)[-1].check_seal()


if __name__ == "__main__":
    unittest.main()
