"""Checks the plugin as a file: what it exports, what it needs, and its size."""

import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

PLUGIN = os.environ["COTERIE_PLUGIN"]
RELEASE_COMMAND = os.environ.get("COTERIE_TEST_RELEASE_COMMAND", "")
FATBINS = os.environ.get("COTERIE_TEST_FATBINS", "")
CUOBJDUMP = shutil.which("cuobjdump") or shutil.which("/usr/local/cuda/bin/cuobjdump")
RUNTIMES = r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+))\.so\.\d+"


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def dynamic_symbols(which: str) -> list[str]:
    listing = output_of("nm", "--dynamic", "--format=posix", which, PLUGIN)
    return [re.split("[ @]", line)[0] for line in listing.splitlines()]


def libraries_needed(path: str) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", path))


def images_in(fatbin: bytes) -> list[str]:
    """Reads the entries' headers, since not every toolkit has cuobjdump."""
    images, offset = [], struct.unpack_from("<H", fatbin, 6)[0]
    while offset < len(fatbin):
        kind, header_size, size, architecture = struct.unpack_from("<HxxIQ12xI", fatbin, offset)
        images.append(f"{'compute' if kind == 1 else 'sm'}_{architecture}")
        offset += header_size + size
    return images


class BinaryTest(unittest.TestCase):
    def test_exports_only_the_entry_point(self) -> None:
        self.assertEqual(dynamic_symbols("--defined-only"), ["GetCoterieApi"])

    def test_is_not_linked_to_cuda_or_nccl(self) -> None:
        needed = libraries_needed(PLUGIN)
        self.assertIn("libc.so.6", needed)
        self.assertEqual([name for name in needed if re.match("lib(cuda|nccl|nv)", name)], [])

        imports = dynamic_symbols("--undefined-only")
        self.assertEqual([name for name in imports if re.match("_*(cu|cuda|nccl)[A-Z]", name)], [])

    @unittest.skipUnless(RELEASE_COMMAND, "not a release build")
    def test_a_release_needs_only_the_c_and_cpp_runtimes(self) -> None:
        for path in (PLUGIN, RELEASE_COMMAND):
            others = [name for name in libraries_needed(path) if not re.fullmatch(RUNTIMES, name)]
            self.assertEqual(others, [], path)
        imports = dynamic_symbols("--undefined-only")
        self.assertEqual([name for name in imports if re.search("absl|protobuf|hwy", name)], [])

    @unittest.skipUnless(FATBINS, "not a release build with kernels")
    def test_a_release_has_kernels_for_each_architecture(self) -> None:
        # The PTX must not be newer than sm_110, which has no machine code.
        expected = ["sm_80", "sm_90", "sm_100", "sm_120", "compute_100"]
        is_optimized = os.environ["COTERIE_TEST_KERNELS"] == "optimized"
        for backend in ("common", "peer", "nccl"):
            fatbin = Path(FATBINS, f"{backend}.fatbin").read_bytes()
            self.assertTrue(fatbin in Path(PLUGIN).read_bytes(), backend)
            has_all = is_optimized or backend == "common"
            self.assertCountEqual(images_in(fatbin), expected if has_all else ["sm_80", "sm_120"])

    @unittest.skipUnless(FATBINS and CUOBJDUMP, "not a release build with kernels and cuobjdump")
    def test_cuobjdump_lists_the_same_images(self) -> None:
        fatbin = Path(FATBINS, "peer.fatbin")
        listing = output_of(str(CUOBJDUMP), "--list-elf", "--list-ptx", str(fatbin))
        found = re.findall(r"sm_(\d+)\.(cubin|ptx)", listing)
        images = [f"{'compute' if kind == 'ptx' else 'sm'}_{number}" for number, kind in found]
        self.assertCountEqual(images, images_in(fatbin.read_bytes()))

    def test_is_at_most_20_mib_stripped(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            stripped = Path(folder) / "stripped.so"
            output_of("strip", "-o", str(stripped), PLUGIN)
            self.assertLessEqual(stripped.stat().st_size, 20 * 2**20)


if __name__ == "__main__":
    unittest.main()
