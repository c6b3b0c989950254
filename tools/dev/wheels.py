"""Pinned tools from Python wheels, kept in .venv."""

import sys
import sysconfig
from pathlib import Path

import apt
from shell import ROOT, run, say, succeeds

VENV = ROOT / ".venv"
SITE_PACKAGES = VENV / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"

PINS = {
    "auditwheel": "6.8.2",
    "build": "1.6.1",
    "clang-format": "22.1.8",
    "clang-tidy": "22.1.8",
    "meson": "1.12.1",
    "meson-python": "0.22.1",
    "mkdocs": "1.6.1",
    "mkdocs-material": "9.7.7",
    "mkdocstrings-python": "2.0.9",
    "mypy": "2.5.0",
    "nanobind": "3.1.0",
    "nvidia-cuda-cccl": "13.0.85",
    "nvidia-cuda-crt": "13.0.88",
    "nvidia-cuda-nvcc": "13.0.88",
    "nvidia-cuda-nvrtc": "13.0.88",
    "nvidia-cuda-runtime": "13.0.96",
    "nvidia-nccl-cu13": "2.28.9",
    "nvidia-nvtx": "13.0.85",
    "nvidia-nvvm": "13.0.88",
    "patchelf": "0.19.3.0",
    "ruff": "0.17.8",
    "wheel": "0.48.0",
}

_PYTHON_VENV = apt.Package(
    "python3-venv", lambda: succeeds([sys.executable, "-c", "import ensurepip"])
)
_PYTHON_HEADERS = apt.Package(
    "python3-dev", lambda: Path(sysconfig.get_path("include"), "Python.h").exists()
)


def is_installed(name: str) -> bool:
    return (SITE_PACKAGES / f"{name.replace('-', '_')}-{PINS[name]}.dist-info").is_dir()


def ensure(*names: str) -> None:
    """Installs the pinned version of each wheel that .venv lacks."""
    missing = [f"{name}=={PINS[name]}" for name in names if not is_installed(name)]
    if not missing:
        return
    say(f"installing into .venv: {' '.join(missing)}")
    _install(*missing)


def install_apart(name: str, version: str) -> Path:
    """The folder of another version of a wheel, which stays out of the pinned one's way."""
    folder = VENV / f"{name}-{version}"
    if not folder.is_dir():
        say(f"installing into {folder}")
        _install("--no-deps", "--target", folder, f"{name}=={version}")
    return folder


def prepare() -> None:
    """Makes .venv, if need be."""
    if not (SITE_PACKAGES / "pip").is_dir():
        apt.ensure([_PYTHON_VENV])
        # Clearing drops what another version of Python left behind.
        run([sys.executable, "-m", "venv", "--clear", VENV])


def _install(*arguments: str | Path) -> None:
    prepare()
    pip = ["-m", "pip", "--disable-pip-version-check", "-q", "install"]
    run([VENV / "bin/python", *pip, *arguments])


def program(name: str) -> Path:
    """The command of the wheel `name`, installed if need be."""
    ensure(name)
    return VENV / "bin" / name


def nanobind() -> Path:
    """The folder of nanobind, which is installed if need be, as are Python's headers."""
    apt.ensure([_PYTHON_HEADERS])
    ensure("nanobind")
    return SITE_PACKAGES / "nanobind"
