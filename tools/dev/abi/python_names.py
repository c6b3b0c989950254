"""The Python package's public names, as facts. It reads the source, and needs no framework."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from abi.headers import Facts

_Found = Iterator[tuple[str, str]]

# Only the package makes events, and only torch calls a group, in ways that change with torch.
_UNPROMISED = re.compile(r"python coterie\.(Event\.__|torch\.ProcessGroup\.)")


def describe(root: Path) -> Facts:
    """`root` holds the package coterie/. What is public is in the `__all__` of a package."""
    facts: Facts = {}
    for path in sorted(root.glob("coterie/**/__init__.py")):
        package = ".".join(path.parent.relative_to(root).parts)
        _, exported = _find(root, package, "__all__")
        assert isinstance(exported, ast.Assign)
        for name in ast.literal_eval(exported.value):
            facts |= _describe(root, f"python {package}.{name}", *_find(root, package, name))
    return {subject: fact for subject, fact in facts.items() if not _UNPROMISED.match(subject)}


def _find(root: Path, module: str, name: str) -> tuple[str, ast.stmt | None]:
    """The statement that defines `name`, and its module. None if it is not the package's."""
    path = root.joinpath(*module.split("."))
    # The extension module has a stub in place of a source.
    path = min(path.glob("__init__.py*")) if path.is_dir() else path.with_suffix(".py")
    for statement in ast.parse(path.read_text("utf-8")).body if path.exists() else []:
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                if (alias.asname or alias.name) == name:
                    return _find(root, statement.module or "", alias.name)
        elif _name_of(statement) == name:
            return module, statement
    return module, None


def _name_of(statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _describe(root: Path, subject: str, module: str, definition: ast.stmt | None) -> _Found:
    match definition:
        case ast.ClassDef():
            yield subject, "a class"
            yield from _members(root, subject, module, definition)
        case ast.FunctionDef() if not _is_property(definition):
            yield subject, "a function"
            yield from _parameters(subject, definition.args)
        case ast.Assign(value=ast.Constant(value=value)):
            yield subject, repr(value)
        case None:
            pass
        case _:
            yield subject, "a value"


def _is_property(function: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).endswith("property") for each in function.decorator_list)


def _members(root: Path, subject: str, module: str, definition: ast.ClassDef) -> _Found:
    for base in map(ast.unparse, definition.bases):
        owner, _, name = base.rpartition(".")
        base_module, inherited = _find(root, f"coterie.{owner}" if owner else module, name)
        if isinstance(inherited, ast.ClassDef):
            members = _members(root, subject, base_module, inherited)
            yield from (fact for fact in members if ".__init__" not in fact[0])
        else:
            yield f"{subject} as {base}", "a subclass"

    for member in definition.body:
        name = _name_of(member)
        if name and (name.endswith("__") or not name.startswith("_")):
            yield from _describe(root, f"{subject}.{name}", module, member)
    for node in ast.walk(definition):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                if not name.startswith("_"):
                    yield f"{subject}.{name}", "a value"
    if decorators := "".join(map(ast.unparse, definition.decorator_list)):
        yield from _dataclass_parameters(f"{subject}.__init__", definition, decorators)


def _dataclass_parameters(subject: str, definition: ast.ClassDef, decorators: str) -> _Found:
    if "dataclass" not in decorators:
        return
    yield subject, "a function"
    by_position = "kw_only=True" not in decorators
    fields = (each for each in definition.body if isinstance(each, ast.AnnAssign))
    for position, field in enumerate(fields, start=1):
        if ast.unparse(field.annotation) == "KW_ONLY":
            by_position = False
        else:
            place = position if by_position else None
            yield from _parameter(subject, _name_of(field), place, field.value)


def _parameters(subject: str, given: ast.arguments) -> _Found:
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    for position, (each, default) in enumerate(zip(positional, defaults, strict=True)):
        yield from _parameter(subject, each.arg, position, default)
        if each in given.args and each.arg not in ("self", "cls"):
            yield f"{subject}({each.arg}) by name", "allowed"
    for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        yield from _parameter(subject, each.arg, None, default)
    for stars, rest in (("*", given.vararg), ("**", given.kwarg)):
        if rest:
            yield f"{subject} with {stars}", "any number of arguments"


def _parameter(subject: str, name: str, position: int | None, default: ast.expr | None) -> _Found:
    yield f"{subject}({name})", "by keyword" if position is None else f"at {position}"
    if default is not None:
        yield f"{subject}({name}) by default", ast.unparse(default)
