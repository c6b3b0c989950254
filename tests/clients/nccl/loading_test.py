"""The drop-in's exports, how it is loaded and finds the real NCCL, and `coterie exec`."""

import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from drop_in import CLIENT, COMMAND, DROP_IN, FAKES, DropInTest, call_counts

LOADS_BY_NAME = Path(__file__).with_name("loads_by_name.py")
FAKE_NCCL = FAKES / "libnccl.so.2"
INVALID_ARGUMENT, INVALID_USAGE = 4, 5


def exports_of(library: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


class LibraryTest(DropInTest):
    def test_it_exports_all_that_the_installed_nccl_does(self) -> None:
        toolkit = Path(os.environ["COTERIE_TEST_TOOLKIT"])
        named = os.environ.get("COTERIE_NCCL_LIBRARY")
        installed = [
            *([Path(named)] if named else []),
            *toolkit.glob("lib*/libnccl.so.2"),
            *toolkit.parent.glob("nccl/lib/libnccl.so.2"),
            *Path("/usr/lib").glob("*/libnccl.so.2"),
        ]
        if not installed:
            self.skipTest("only NCCL's header is installed")
        for library in installed:
            self.assertEqual(exports_of(library) - exports_of(DROP_IN), set(), library)

    def test_it_exports_nothing_else_and_needs_no_cpp_library(self) -> None:
        others = {name for name in exports_of(DROP_IN) if not name.startswith(("nccl", "pnccl"))}
        self.assertEqual(others, {"CoterieRealNcclPath"})
        dynamic = subprocess.check_output(["readelf", "--dynamic", DROP_IN], text=True)
        self.assertIn("soname: [libnccl.so.2]", dynamic)
        self.assertNotIn("libstdc++", dynamic)

    def test_a_linked_program_gets_the_nccl_of_its_run_path(self) -> None:
        # Only the driver is on the library path, and the drop-in finds the plugin by itself.
        (self.scratch / "libcuda.so.1").symlink_to(FAKES / "libcuda.so.1")
        variables = {"LD_LIBRARY_PATH": str(self.scratch), "COTERIE_PLUGIN": ""}
        outcome = self.check_served("threads 1 classic", **variables)
        self.assertRegex(outcome.stderr, f"standing in for NCCL .* from {FAKE_NCCL}\n")

    def test_a_program_that_uses_dlopen_gets_the_nccl_that_it_has_loaded(self) -> None:
        # This copy is on no search path.
        loaded = shutil.copy(FAKE_NCCL, self.scratch)
        words = [COMMAND, "exec", sys.executable, LOADS_BY_NAME, loaded]
        outcome = self.run_program(words, FAKE_NCCL_VERSION="23007")
        expected = {
            "version": 23007,
            "with_blank_config": INVALID_ARGUMENT,
            "sum": 42,
            "forwarded_num_ranks": 1,
            "missing": [
                INVALID_USAGE,
                f"Coterie: NCCL 2.30.7 from {loaded} has no ncclCommSuspend",
            ],
            "size_of_real": 1,
        }
        self.assertEqual(json.loads(outcome.stdout), expected)
        self.assertEqual(call_counts(outcome), [(1, 0)])

    def test_the_variable_names_the_nccl_which_may_be_as_old_as_2_18(self) -> None:
        old = str(FAKES / "libold_nccl.so")
        variables = {"COTERIE_NCCL_LIBRARY": old, "FAKE_NCCL_VERSION": "21801"}
        outcome = self.check_served("threads 2 classic", **variables)
        self.assertIn(f"standing in for NCCL 2.18.1 from {old}", outcome.stderr)

    def test_an_nccl_that_cannot_be_used_gives_its_reason(self) -> None:
        for reason, variables in {
            "is not NCCL 2.18 or later": {"FAKE_NCCL_VERSION": "21701"},
            "is the drop-in itself": {"COTERIE_NCCL_LIBRARY": str(DROP_IN)},
            "No such file": {"COTERIE_NCCL_LIBRARY": str(self.scratch / "none")},
        }.items():
            self.assertIn(reason, self.run_client("threads 1 classic", 2, **variables).stderr)

    def test_the_plugin_does_not_take_the_drop_in_for_nccl(self) -> None:
        outcome = self.run_program([COMMAND, "exec", COMMAND, "info"])
        self.assertRegex(outcome.stdout, f"library.nccl.* from {FAKE_NCCL}")


class ExecTest(DropInTest):
    def test_it_becomes_the_command_and_passes_the_arguments_untouched(self) -> None:
        arguments = ["--help", "--", "", "a  b", "$HOME", "--print-env", "[1,2]"]
        script = "import os, sys; print([os.getppid(), *sys.argv[1:]]); sys.exit(7)"
        for separator in (["--"], []):
            words = [COMMAND, "exec", *separator, sys.executable, "-c", script, *arguments]
            self.assertEqual(self.run_program(words, 7).stdout, f"{[os.getpid(), *arguments]}\n")

    def test_it_changes_only_the_preloaded_libraries(self) -> None:
        def environment(*prefix: str | Path) -> set[str]:
            outcome = self.run_program([*prefix, "env", "-0"], LD_PRELOAD="libm.so.6")
            return set(outcome.stdout.split("\0"))

        added = environment(COMMAND, "exec", COMMAND, "exec") - environment()
        self.assertEqual(added, {f"LD_PRELOAD={DROP_IN}:libm.so.6"})

    def test_a_shell_can_take_the_variables_even_from_an_awkward_prefix(self) -> None:
        prefix = self.scratch / "it's a prefix"
        for source, folder in {COMMAND: "bin", DROP_IN: "lib/coterie-nccl"}.items():
            (prefix / folder).mkdir(parents=True)
            shutil.copy(source, prefix / folder)
        (prefix / "lib/libcoterie.so").symlink_to(os.environ["COTERIE_PLUGIN"])
        script = 'eval "$("$0" exec --print-env)" && "$1" threads 1 classic'
        words = ["sh", "-c", script, prefix / "bin/coterie", CLIENT]
        self.assertEqual(call_counts(self.run_program(words, COTERIE_PLUGIN="")), [(7, 0)])

    def test_it_works_under_mpirun_and_for_children(self) -> None:
        if not (mpirun := shutil.which("mpiexec.hydra")):
            self.skipTest("MPICH is not installed")
        child = ["sh", "-c", '"$0" threads 1 classic; true', CLIENT]
        outcome = self.run_program(
            [mpirun, "-launcher", "fork", "-n", "2", COMMAND, "exec", *child]
        )
        self.assertEqual(call_counts(outcome), [(7, 0), (7, 0)])

    def test_it_fails_as_a_shell_does(self) -> None:
        for status, words, message in (
            (2, [], "needs a command"),
            (2, ["--unknown", "true"], "--unknown"),
            (126, [str(self.scratch)], "cannot run"),
            (127, ["no-such-command"], "cannot run no-such-command"),
        ):
            self.assertIn(message, self.run_program([COMMAND, "exec", *words], status).stderr)


if __name__ == "__main__":
    unittest.main()
