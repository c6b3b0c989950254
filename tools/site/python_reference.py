"""Lists the Python package's public names as a page for mkdocstrings to fill in."""

import ast
from pathlib import Path

TITLE = "Python reference"
PAGE = "reference-python.md"

_GUIDES = {"coterie": "python.md", "coterie.torch": "pytorch.md", "coterie.jax": "jax.md"}
# Only torch calls the methods of this class.
_WITHOUT_MEMBERS = "coterie.torch.ProcessGroup"


def _public_names(module: Path) -> list[str]:
    for statement in ast.parse(module.read_text("utf-8")).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "__all__":
            return list(ast.literal_eval(statement.value))
    raise ValueError(f"{module} has no __all__")


def render(root: Path) -> str:
    blocks = [f"# {TITLE}"]
    for module, guide in _GUIDES.items():
        blocks += [f"## `{module}`", f"[The guide]({guide}) shows how to use this module."]
        for name in _public_names(
            root / "clients/python" / module.replace(".", "/") / "__init__.py"
        ):
            blocks.append(f"::: {module}.{name}")
            if f"{module}.{name}" == _WITHOUT_MEMBERS:
                blocks[-1] += "\n    options:\n      members: false\n      inherited_members: false"
    return "\n\n".join(blocks) + "\n"
