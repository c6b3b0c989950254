"""An extension of Griffe, which gives the extension module's type stubs their docstrings."""

from pathlib import Path

import griffe

import native_docstrings

_SOURCES = Path(__file__).resolve().parents[2] / "clients/python/native"


class StubDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for source in sorted(_SOURCES.glob("*.cc")):
            for name, text in native_docstrings.find(source.read_text("utf-8")):
                documented = pkg[f"_native.{name}"]
                documented.docstring = griffe.Docstring(text, parent=documented)
