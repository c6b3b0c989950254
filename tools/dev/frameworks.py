"""The Python package, beside CPU builds of PyTorch and JAX: its tests and its benchmark."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import results
import wheels
from build_tree import BUILD, BuildTree
from shell import ROOT, DevError, attempt, output_of, run, say

_ENVIRONMENT = wheels.VENV / "frameworks"
_STAGE = BUILD / "python"
# conda-forge has a CPU build of this release, but not of every other.
TORCH = "2.14.1"
_JAX = "jax==0.12.2"
_WHEELS = ("expecttest==0.3.0", "numpy", "protobuf", "pytest==9.2.0")
_HUGGING_FACE = ("accelerate==1.16.0", "transformers==5.27.1")


def create_environment(environment: Path, *packages: str) -> None:
    """Installs conda-forge's `packages`, and pip, into a new folder."""
    if not (micromamba := shutil.which("micromamba")):
        raise DevError(f"installing {', '.join(packages)} needs micromamba")
    # Making .venv clears it, so that comes first.
    wheels.prepare()
    flags = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    run([micromamba, "create", "--prefix", environment, *flags, "pip", *packages])


def _install(environment: Path, torch: str) -> None:
    say(f"installing PyTorch, JAX and transformers into {environment}")
    # Making .venv clears it, so that comes first.
    wheels.prepare()
    micromamba = shutil.which("micromamba")
    from_conda = micromamba and torch == TORCH
    # An environment that has this torch needs only the wheels that have changed.
    if not any(environment.glob(f"installed-{torch}-*")):
        shutil.rmtree(environment, ignore_errors=True)
        if micromamba:
            conda_torch = [f"pytorch={torch}=cpu*"] if from_conda else []
            create_environment(environment, "python=3.13", *conda_torch)
        else:
            run([sys.executable, "-m", "venv", environment])
    packages = [_JAX if micromamba else "jax", *_WHEELS]
    if not from_conda:
        say("this takes torch's wheel, which brings several GB of CUDA along")
        packages.append(f"torch=={torch}")
    pip = ["-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
    run([environment / "bin/python", *pip, *packages])
    # The tests import few of these packages' thousands of modules.
    run([environment / "bin/python", *pip, "--no-compile", *_HUGGING_FACE])


def named_python() -> Path | None:
    """What COTERIE_TEST_PYTHON names, if it is set."""
    if not (named := os.environ.get("COTERIE_TEST_PYTHON", "").strip()):
        return None
    if found := shutil.which(named):
        return Path(found).absolute()
    raise DevError(f"COTERIE_TEST_PYTHON is {named}, which is no program")


def python(torch: str = TORCH) -> Path:
    """What COTERIE_TEST_PYTHON names, or else an interpreter that is installed for the purpose."""
    if named := named_python():
        return named
    environment = _ENVIRONMENT if torch == TORCH else wheels.VENV / f"torch-{torch}"
    stamp = environment / "-".join(("installed", torch, _JAX, *_WHEELS, *_HUGGING_FACE))
    if not stamp.exists():
        _install(environment, torch)
        stamp.touch()
    return environment / "bin/python"


def extension_options(interpreter: Path | None = None) -> dict[str, str]:
    """Meson's options for an extension that loads in `interpreter`.

    By default it loads in Python 3.12 and later, whose stable ABI needs one of those to build.
    """
    interpreter = interpreter or (Path(sys.executable) if sys.version_info >= (3, 12) else python())
    headers = output_of([interpreter, "-c", "import sysconfig as s; print(s.get_path('include'))"])
    return {"nanobind": str(wheels.nanobind()), "python_headers": headers.strip()}


def stage(tree: BuildTree) -> dict[str, str]:
    """Lays out the package as a wheel has it. Gives the variables with which Python finds it."""
    tree.configure({"python": "true", "prefix": "/usr/local", **extension_options(named_python())})
    targets = (each for each in tree.introspect("targets") if not each.get("subproject"))
    tree.build(Path(each["filename"][0]) for each in targets if each["installed"])
    shutil.rmtree(_STAGE, ignore_errors=True)
    install = ["install", "--no-rebuild", "--quiet", "--skip-subprojects"]
    run([tree.meson, *install, "-C", tree.path, "--destdir", _STAGE])
    (package,) = _STAGE.glob("**/coterie/py.typed")
    return {"PYTHONPATH": str(package.parents[1])}


def test(
    tree: BuildTree,
    tally: results.Tally,
    arguments: Sequence[str | Path] = (ROOT / "tests/clients/python",),
    torch: str = TORCH,
) -> None:
    variables = stage(tree)
    if tree.has_gpu_backends:
        fakes = tree.path / "tests/support/fakes"
        targets = (
            Path(name) for target in tree.introspect("targets") for name in target["filename"]
        )
        tree.build([name for name in targets if name.parent == fakes and ".so" in name.suffixes])
        variables["COTERIE_TEST_FAKES"] = str(fakes)
    report = _STAGE / "pytest.xml"
    command: Sequence[str | Path] = [
        python(torch),
        "-m",
        "pytest",
        "-q",
        f"--junit-xml={report}",
        *arguments,
    ]
    results.count_pytest(report, tally, succeeded=attempt(command, variables))
