"""Finds the UCX library that CPU ranks on several machines use."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# As in runtime/backends/cpu/net/ucx/library.h.
_OLDEST = (1, 13)
_PROBE = f"""
import ctypes, sys
version = [ctypes.c_uint() for _ in range(3)]
ctypes.CDLL(sys.argv[1]).ucp_get_version(*map(ctypes.byref, version))
sys.exit(tuple(each.value for each in version) < {_OLDEST})
"""


@cache
def _in_wheel() -> str:
    spec = find_spec("libucx")
    folders = (spec and spec.submodule_search_locations) or ()
    paths = (Path(folder, "lib/libucp.so.0") for folder in folders)
    return next((str(path) for path in paths if path.exists()), "")


def library(named: str = "") -> str:
    """The value for the option `ucx_library`: the user's, or else that of coterie[ucx], or none."""
    return named.strip() or os.environ.get("COTERIE_UCX_LIBRARY", "").strip() or _in_wheel()


def is_usable(path: str) -> bool:
    """Asks in a child process, since UCX must stay out of a job that spans no machines."""
    command: list[str | Path] = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        _PROBE,
        Path(path or "libucp.so.0").expanduser(),
    ]
    return subprocess.run(command, capture_output=True, check=False, timeout=60).returncode == 0
