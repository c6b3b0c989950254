"""`./dev docs`: the manual and the generated references, as a site with search."""

import apt
import wheels
from build_tree import BUILD
from shell import ROOT, Command, run, say, timed

_TOOLS = ROOT / "tools/site"
_SITE = BUILD / "site"


def build(*, serve: bool) -> None:
    """Fails at any warning, such as a link to a page, a heading or a file that does not exist."""
    with timed("the site"):
        apt.ensure([apt.program("doxygen", "doxygen")])
        # mkdocstrings formats signatures with ruff.
        wheels.ensure("mkdocs", "mkdocs-material", "mkdocstrings-python", "ruff")
        # The theme would warn of MkDocs 2, which the pins rule out.
        variables = [f"PYTHONPATH={_TOOLS}", "NO_MKDOCS_2_WARNING=true"]
        mkdocs: Command = ["env", *variables, wheels.program("mkdocs")]
        configuration = f"--config-file={_TOOLS / 'mkdocs.yml'}"
        if serve:
            run([*mkdocs, "serve", configuration])
            return
        run([*mkdocs, "build", "--strict", configuration, f"--site-dir={_SITE}"])
    say(f"built {_SITE / 'index.html'}; its search needs a server, such as ./dev docs --serve")
