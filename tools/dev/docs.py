"""`./dev docs`: the manual and the generated references, as a site with search."""

import apt
import wheels
from build_tree import BUILD
from shell import ROOT, run, say, timed

_CONFIGURATION = ROOT / "tools/site/mkdocs.yml"
_SITE = BUILD / "site"


def build(*, serve: bool) -> None:
    """Fails at any warning, such as a link to a page, a heading or a file that does not exist."""
    with timed("the site"):
        apt.ensure([apt.program("doxygen", "doxygen")])
        wheels.ensure("mkdocs", "mkdocs-material", "mkdocstrings-python", "ruff")
        # mkdocstrings formats signatures with the ruff that is beside it.
        mkdocs = wheels.program("mkdocs")
        if serve:
            run([mkdocs, "serve", "--config-file", _CONFIGURATION])
            return
        run([mkdocs, "build", "--strict", "--config-file", _CONFIGURATION, "--site-dir", _SITE])
    say(f"built {_SITE / 'index.html'}; its search needs a server, such as ./dev docs --serve")
