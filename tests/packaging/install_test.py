"""Uses the installation under COTERIE_TEST_PREFIX."""

import os
import shlex
import unittest
from pathlib import Path

from outside import EXAMPLES, ROOT, OutsideTest

PREFIX = Path(os.environ["COTERIE_TEST_PREFIX"])
SUMS = "rank 0: 11 22 33\nrank 1: 11 22 33"


class InstallTest(OutsideTest):
    def pkg_config(self, *flags):
        folder = str(PREFIX / "lib/pkgconfig")
        return self.output_of("pkg-config", *flags, "coterie", PKG_CONFIG_PATH=folder)

    def test_the_command_finds_its_plugin(self):
        self.check_bench(PREFIX / "bin/coterie")

    def test_the_command_finds_its_drop_in_for_nccl(self):
        self.check_exec(PREFIX / "bin/coterie")

    def test_the_headers_schema_and_notices_are_there(self):
        for source in (ROOT / "c_api").glob("coterie/**/*.*"):
            installed = PREFIX / "include" / source.relative_to(ROOT / "c_api")
            self.assertEqual(installed.read_bytes(), source.read_bytes())
        self.assertTrue(Path(self.pkg_config("--variable=schema")).is_file())
        self.assertIn("Abseil", (PREFIX / "share/doc/coterie/NOTICE").read_text())

    def test_nothing_of_the_libraries_linked_in_is_installed(self):
        found = {str(path.relative_to(PREFIX)) for path in PREFIX.glob("*/*")}
        libraries = {"lib/cmake", "lib/libcoterie.so", "lib/pkgconfig"}
        # A build without CUDA has no drop-in.
        found.discard("lib/coterie-nccl")
        self.assertEqual(found, {"bin/coterie", "include/coterie", "share/doc", *libraries})

    def test_pkg_config_builds_the_example(self):
        flags = shlex.split(self.pkg_config("--cflags", "--libs"))
        self.output_of("cc", EXAMPLES / "all_reduce.c", *flags)
        plugin = self.pkg_config("--variable=plugin")
        self.assertEqual(plugin, str(PREFIX / "lib/libcoterie.so"))
        self.assertEqual(self.output_of("./a.out", COTERIE_PLUGIN=plugin), SUMS)

    def test_pkg_config_builds_the_cpp_example(self):
        flags = shlex.split(self.pkg_config("--cflags", "--libs"))
        self.output_of("c++", "-std=c++17", EXAMPLES / "processes.cc", *flags)
        plugin = self.pkg_config("--variable=plugin")
        alone = self.output_of("./a.out", "0", "1", self.folder, COTERIE_PLUGIN=plugin)
        self.assertEqual(alone, "rank 0: 1 1 1")

    def test_cmake_builds_the_example(self):
        project = Path(__file__).parent
        self.output_of("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={PREFIX}", project)
        self.output_of("ninja")
        self.assertIn(SUMS, self.output_of("ctest", "--verbose").replace("1: rank", "rank"))


if __name__ == "__main__":
    unittest.main()
