"""Runs every Python example of the README and of docs/."""

import re

import pytest

from ranks import EXAMPLES, run_python, run_torchrun

REPOSITORY = EXAMPLES.parents[1]
# Its examples are slow to start, so huggingface_suite.py runs them.
HUGGING_FACE_PAGE = REPOSITORY / "docs/huggingface.md"


def scripts_of(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text("utf-8"))


SCRIPTS = [
    pytest.param(script, id=page.name)
    for page in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
    if page != HUGGING_FACE_PAGE
    for script in scripts_of(page)
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_runs_to_its_end(script, tmp_path):
    assert "assert " in script
    path = tmp_path / "script.py"
    path.write_text(script + "print('done')")
    run = run_torchrun if "init_process_group" in script else run_python
    assert "done" in run(path)
