"""Set up `.venv`, and open JupyterLab on the quickstart. Arguments go to `jupyter lab`."""

import os
import sys

from environment import PYTHON, prepare, run

prepare("course,lab,pandas,sandbox")
is_root = hasattr(os, "geteuid") and os.geteuid() == 0
run(
    *(PYTHON, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/notebooks/quickstart.ipynb"),
    *["--allow-root"] * is_root,
    *sys.argv[1:],
)
