"""The system packages that the project uses, and their installation."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from shell import DevError, attempt, capture, say, succeeds


@dataclass(frozen=True)
class Package:
    name: str
    # Looks for what the package provides, so a copy from elsewhere counts.
    is_present: Callable[[], bool]
    # A wrap or a wheel stands in where apt cannot supply this one.
    has_fallback: bool = False


def program(name: str, command: str, *, has_fallback: bool = False) -> Package:
    return Package(name, lambda: shutil.which(command) is not None, has_fallback)


def library(name: str, module: str, *, has_fallback: bool = True) -> Package:
    return Package(name, lambda: succeeds(["pkg-config", "--exists", module]), has_fallback)


GIT = program("git", "git")
ABIGAIL = program("abigail-tools", "abidw")
_TOOLS = (
    program("g++", "c++"),
    program("binutils", "readelf"),
    program("ninja-build", "ninja"),
    program("pkg-config", "pkg-config"),
    # Git and the certificates are for fetching wraps.
    GIT,
    Package("ca-certificates", lambda: any(Path("/etc/ssl/certs").glob("*"))),
)
_LIBRARIES = (
    library("libabsl-dev", "absl_base"),
    library("libhwy-dev", "libhwy"),
    library("libcli11-dev", "CLI11"),
    library("nlohmann-json3-dev", "nlohmann_json"),
    library("libprotobuf-dev", "protobuf-lite"),
    program("protobuf-compiler", "protoc", has_fallback=True),
)
_TEST_LIBRARIES = (library("libgtest-dev", "gtest"), library("libgmock-dev", "gmock"))
_MPI = (
    library("libopenmpi-dev", "ompi", has_fallback=False),
    program("openmpi-bin", "mpirun.openmpi"),
    program("mpich", "mpiexec.hydra"),
)
# The plugin loads UCX and PMIx at run time. Tests need their headers too, and emulate machines.
_NETWORK = (
    library("libucx-dev", "ucx", has_fallback=False),
    library("libpmix-dev", "pmix", has_fallback=False),
    Package("iproute2", lambda: any(Path(f"{top}/ip").exists() for top in ("/bin", "/sbin"))),
)


def for_building(*, tests: bool, libraries: bool) -> list[Package]:
    """Without `libraries`, it leaves out those that have wraps."""
    packages = [*_TOOLS, *((*_MPI, *_NETWORK, ABIGAIL) if tests else ())]
    if libraries:
        packages += [*_LIBRARIES, *(_TEST_LIBRARIES if tests else ())]
    return packages


def ensure(packages: Iterable[Package]) -> None:
    """Installs those of `packages` that are missing."""
    missing = [package for package in packages if not package.is_present()]
    if not missing:
        return
    required = [package.name for package in missing if not package.has_fallback]
    as_root = _root_prefix()
    if as_root is None or not shutil.which("apt-get"):
        if required:
            raise DevError(
                "cannot install what is missing without apt-get and either root or sudo. "
                "Install these Debian packages, or their equivalents, and try again: "
                + " ".join(package.name for package in missing)
            )
        return
    # Otherwise a release that lacks a package would refresh its lists on every run.
    if not required and _has_lists() and not any(_offers(package) for package in missing):
        return

    say("installing with apt: " + " ".join(package.name for package in missing))
    apt_get = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # One unreachable source fails the update, though the others may be enough.
    attempt([*apt_get, "update"])
    names = required + [p.name for p in missing if p.has_fallback and _offers(p)]
    install = [*apt_get, "-o", "DPkg::Lock::Timeout=300", "install", "--no-install-recommends"]
    if names and not attempt([*install, *names]):
        raise DevError(f"apt failed. Install these packages and try again: {' '.join(names)}")


def _root_prefix() -> list[str] | None:
    """What goes before a command to run it as root, or None if nothing does."""
    if os.geteuid() == 0:
        return []
    return ["sudo"] if shutil.which("sudo") else None


def _has_lists() -> bool:
    return bool(capture(["apt-get", "indextargets"])[1].strip())


def _offers(package: Package) -> bool:
    _, policy = capture(["apt-cache", "policy", package.name])
    return re.search(r"Candidate: \d", policy) is not None
