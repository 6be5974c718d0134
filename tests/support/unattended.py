"""Notebooks run from the top with nobody there, by Jupyter's own commands."""

import os
import subprocess
import sys
from functools import partial

import nbformat

from support import warm


def write_notebook(path, *sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)
    return path


def execute(path, python=None, cwd=None, succeeds=True, **variables):
    """`jupyter execute --inplace`. Returns the text that each code cell shows, or the errors.

    With `python`, it and its kernel start afresh, as parent and child.
    """
    command = [
        python or sys.executable,
        "-c",
        "from nbclient.cli import main; main()",
        "--inplace",
        str(path),
    ]
    run = partial(subprocess.run, capture_output=True, text=True) if python else warm.run
    done = run(command, cwd=cwd or path.parent, env=os.environ | variables)
    assert (done.returncode == 0) == succeeds, done.stderr
    return shown(path) if succeeds else done.stderr


def shown(path, form="text/plain"):
    return [
        "\n".join(output.get("text") or output.get("data", {}).get(form, "") for output in outputs)
        for cell in nbformat.read(path, 4).cells
        if (outputs := cell.get("outputs")) is not None
    ]
