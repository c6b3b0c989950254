"""What the package says about other code, against that code: the header, the extension, XLA."""

import ast
import re
import subprocess
from pathlib import Path

import jax.ffi

import coterie
from coterie import _arrays, _native

ROOT = Path(__file__).parents[3]


def compile_checks(*arguments, text=""):
    done = subprocess.run(
        ["c++", "-std=c++20", "-fsyntax-only", *arguments],
        input=text,
        capture_output=True,
        text=True,
        check=False,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr


def constants_of(family):
    header = (ROOT / "c_api/coterie/coterie.h").read_text()
    found = re.findall(rf"COTERIE_{family}_(\w+) = (\d+)", header)
    return {name.lower(): int(value) for name, value in found}


def test_the_names_of_constants_are_the_headers():
    codes = {code.name.lower(): code.value for code in coterie.Code}
    assert {"ok": 0, **codes} == constants_of("CODE")
    for family in ("TYPE", "REDUCTION", "MEMORY"):
        assert _native.CONSTANTS[family] == constants_of(family)
    collectives = {name: value for name, value in constants_of("THUNK").items() if value < 64}
    assert _native.CONSTANTS["THUNK"] == collectives
    assert set(_arrays.NUMPY_NAMES.values()) <= _arrays.ELEMENT_SIZES.keys()


def parameters_of(definition):
    """Positional-only parameters are just counted, since the extension gives them no names."""
    given = definition.args
    named = [each.arg for each in given.args if each.arg != "self"]
    num_unnamed = sum(each.arg != "self" for each in given.posonlyargs)
    defaults = [ast.unparse(each) for each in (*given.defaults, *given.kw_defaults) if each]
    return num_unnamed, named, [each.arg for each in given.kwonlyargs], defaults


def compare_with_stub(scope, statements):
    stubs = {each.name: each for each in statements if hasattr(each, "name")}
    fields = {each.target.id for each in statements if isinstance(each, ast.AnnAssign)}
    public = {name for name in vars(scope) if not name.startswith("_")}
    assert public - {"Group", "xla"} <= stubs.keys() | fields
    for name, stub in stubs.items():
        if name == "trace_all_threads":
            continue  # Only Python 3.10 and 3.11 have it.
        actual = getattr(scope, name)
        if isinstance(stub, ast.ClassDef):
            compare_with_stub(actual, stub.body)
        elif not isinstance(actual, property) and name != "__exit__":
            signature = actual.__doc__.partition("\n")[0].partition(" -> ")[0]
            signature = re.sub(r": (?:[^,=()\[]|\[.*?\])+", "", signature)
            (defined,) = ast.parse(f"def {signature}: ...").body
            assert parameters_of(defined) == parameters_of(stub), name


def test_the_stub_describes_the_extension():
    stub = Path(coterie.__file__).parent / "_native/__init__.pyi"
    compare_with_stub(_native, ast.parse(stub.read_text()).body)


def test_the_xla_handler_has_jaxlibs_layouts():
    compile_checks(
        "-DCOTERIE_WITH_JAX",
        f"-I{ROOT}",
        f"-I{jax.ffi.include_dir()}",
        Path(__file__).parent / "xla_abi_check.cc",
    )
