"""Installation, on a pretend machine whose apt offers only the package "offered"."""

import unittest
from unittest import mock

import apt
from shell import DevError


def missing(name, *, has_fallback=False):
    return apt.Package(name, lambda: False, has_fallback)


def query(command):
    if command[-1] == "indextargets":
        return True, "Identifier: Packages\n"
    return True, f"  Candidate: {'1.0-1' if command[-1] == 'offered' else '(none)'}\n"


class EnsureTest(unittest.TestCase):
    def setUp(self):
        self.events = []
        self.programs = {"apt-get", "sudo"}
        self.apt_works = True
        for patch in (
            mock.patch("apt.say", self.events.append),
            mock.patch("apt.attempt", self.attempt),
            mock.patch("apt.capture", query),
            mock.patch("os.geteuid", lambda: 1000),
            mock.patch("shutil.which", lambda name: name in self.programs),
        ):
            patch.start()
            self.addCleanup(patch.stop)

    def attempt(self, command):
        self.events.append(" ".join(command))
        return self.apt_works

    def test_does_nothing_when_all_is_present(self):
        apt.ensure([apt.Package("offered", lambda: True)])
        self.assertEqual(self.events, [])

    def test_announces_then_updates_then_installs_what_apt_has(self):
        apt.ensure([missing("offered"), missing("too-new", has_fallback=True)])
        announcement, update, install = self.events
        self.assertIn("offered", announcement)
        self.assertRegex(update, r"^sudo .* update$")
        self.assertRegex(install, r"^sudo .*noninteractive.* install .* offered$")

    def test_does_not_keep_asking_for_what_apt_lacks(self):
        apt.ensure([missing("too-new", has_fallback=True)])
        self.assertEqual(self.events, [])

    def test_without_root_only_a_package_with_no_fallback_is_an_error(self):
        self.programs.remove("sudo")
        apt.ensure([missing("offered", has_fallback=True)])
        with self.assertRaisesRegex(DevError, "sudo.*: offered"):
            apt.ensure([missing("offered")])
        self.assertEqual(self.events, [])

    def test_failure_names_the_packages(self):
        self.apt_works = False
        with self.assertRaisesRegex(DevError, "apt failed.*: offered"):
            apt.ensure([missing("offered")])


if __name__ == "__main__":
    unittest.main()
