"""The options of this suite, and the file that keeps Gloo's outcomes between runs."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--side",
        type=str.lower,
        choices=("both", "gloo", "coterie"),
        default="both",
        help="with coterie alone, every case that is not skipped must pass",
    )
    parser.addoption(
        "--gloo-outcomes",
        type=lambda text: Path(text).expanduser(),
        metavar="FILE",
        help="Gloo runs only the cases that this JSON file lacks, and they are added to it",
    )


@pytest.fixture(scope="session")
def gloo_outcomes(pytestconfig):
    """Maps the name of a case to "passed", or to why it did not, with this version of torch."""
    import torch

    path = pytestconfig.getoption("--gloo-outcomes")
    versions = json.loads(path.read_bytes()) if path and path.exists() else {}
    yield versions.setdefault(torch.__version__, {})
    if path:
        path.write_text(json.dumps(versions, indent=1, sort_keys=True), "utf-8")
