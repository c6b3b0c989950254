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
_TORCH = "2.14.1"
_JAX = "jax==0.12.2"
_WHEELS = ("numpy", "protobuf", "pytest==9.2.0")


def _install() -> None:
    say(f"installing PyTorch and JAX into {_ENVIRONMENT}")
    # Making .venv clears it, so that comes first.
    wheels.prepare()
    shutil.rmtree(_ENVIRONMENT, ignore_errors=True)
    pip: list[str | Path] = [
        _ENVIRONMENT / "bin/python",
        "-m",
        "pip",
        "--disable-pip-version-check",
        "-q",
        "install",
    ]
    if micromamba := shutil.which("micromamba"):
        channel = ["--override-channels", "--channel", "conda-forge"]
        packages = ["python=3.13", "pip", f"pytorch={_TORCH}=cpu*"]
        run(
            [
                micromamba,
                "create",
                "--quiet",
                "--yes",
                "--prefix",
                _ENVIRONMENT,
                *channel,
                *packages,
            ]
        )
        run([*pip, _JAX, *_WHEELS])
    else:
        say("without micromamba this takes torch's wheel, which brings several GB of CUDA along")
        run([sys.executable, "-m", "venv", _ENVIRONMENT])
        run([*pip, f"torch=={_TORCH}", "jax", *_WHEELS])


def named_python() -> Path | None:
    """What COTERIE_TEST_PYTHON names, if it is set."""
    if not (named := os.environ.get("COTERIE_TEST_PYTHON", "").strip()):
        return None
    if found := shutil.which(named):
        return Path(found).absolute()
    raise DevError(f"COTERIE_TEST_PYTHON is {named}, which is no program")


def python() -> Path:
    """What COTERIE_TEST_PYTHON names, or else an interpreter that is installed for the purpose."""
    if named := named_python():
        return named
    stamp = _ENVIRONMENT / "-".join(("installed", _TORCH, _JAX, *_WHEELS))
    if not stamp.exists():
        _install()
        stamp.touch()
    return _ENVIRONMENT / "bin/python"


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


def test(tree: BuildTree, tally: results.Tally) -> None:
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
        python(),
        "-m",
        "pytest",
        "-q",
        f"--junit-xml={report}",
        ROOT / "tests/clients/python",
    ]
    results.count_pytest(report, tally, succeeded=attempt(command, variables))
