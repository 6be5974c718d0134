"""Runs a notebook's set-up cells in a worker's process, in an IPython shell without a kernel."""

import atexit
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import click
from IPython.core.compilerop import CachingCompiler
from IPython.core.extensions import ExtensionManager
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand
from traitlets.config import Config

from ..._core.errors import InvalidInput
from ..._records import sources
from ..setup.choice import TAG, CodeCell, set_up_cells
from . import notebook_file
from .tracebacks import failure

_PROMPT = re.compile(r"\s*%%agent\b")


def run_set_up(path: Path) -> None:
    """Run the set-up cells of the notebook at `path`.

    The shell is kept afterwards, because the tools live in its namespace. As in a kernel, that
    namespace is `__main__`.
    """
    cells = {int(cell.id) + 1: cell.source for cell in _chosen(notebook_file.read(path))}
    if not cells:
        raise InvalidInput(f"No cell of {path.name} sets an agent up. Tag those that do {TAG}.")
    click.echo(f"Running the set-up cells: {', '.join(map(str, cells))}.", err=True)
    os.chdir(path.parent)
    sys.path.insert(0, str(path.parent))
    os.environ.setdefault("MPLBACKEND", "agg")  # otherwise `plt.show()` may open a window and block
    with tempfile.TemporaryDirectory(prefix="durable-agent-") as profile:
        shell = _new_shell(profile)
        for number, source in cells.items():
            error = shell.run_numbered(number, source)
            if isinstance(error, KeyboardInterrupt):
                raise error
            if error is not None:
                raise failure(f"Cell {number} of {path.name}", error)


def _chosen(notebook: Any) -> list[CodeCell]:
    reports = [r for r in notebook_file.reports(notebook) if not _PROMPT.match(r["source"])]
    # The record of which cells have run is on the user's machine. So the extension's tags decide
    # which cells are in use and which are drafts. Without such tags, the saved execution counts
    # decide. Without counts, all cells are in use.
    if any(report["tagged"] and report["chosen"] is None for report in reports):
        in_use = set()
    else:
        counted = {str(i) for i, cell in enumerate(notebook.cells) if cell.get("execution_count")}
        in_use = counted or {report["id"] for report in reports}
    return set_up_cells([_code_cell(report, report["id"] in in_use) for report in reports])


def _code_cell(report: dict[str, Any], in_use: bool) -> CodeCell:
    here = sources.look_up(report["source"])
    ran = here or sources.Ran(False, frozenset(), frozenset())
    in_use = bool(in_use or here or report["tagged"])
    cell = (report["id"], report["source"], report["chosen"])
    return CodeCell(*cell, in_use, ran.built_agent, ran.variables, ran.at)


class _Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        # A workflow's source is found by this name. The name keeps IPython's hash, because a magic
        # can run a cell inside a cell, and both then have the same number.
        name = super().get_code_name(raw_code, transformed_code, number)
        return str(name).replace(f"ipython-input-{number}-", f"cell {number}, ")


class _Extensions(ExtensionManager):
    """Skips our extension, which would replace the worker's host and so its journal."""

    def load_extension(self, module_str: str) -> Any:
        return None if module_str == "durable_agent" else super().load_extension(module_str)


class _Shell(InteractiveShell):
    _error: BaseException | None = None

    def run_numbered(self, number: int, source: str) -> BaseException | None:
        self.execution_count, self._error = number, None
        result = self.run_cell(source, silent=True)  # type: ignore[no-untyped-call]
        return result.error_before_exec or result.error_in_exec or self._error

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """Record the error. `%run` and `%%capture` only show an error, and do not raise it."""
        self._error = self._error or sys.exception()

    showsyntaxerror = showindentationerror = showtraceback

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_gui(self, gui: object = None) -> None:
        """Do nothing. `%matplotlib` calls this, but a worker has no screen."""

    def init_virtualenv(self) -> None:
        """Do nothing: like a kernel, ignore VIRTUAL_ENV and use this interpreter's packages."""

    def init_extension_manager(self) -> None:
        self.extension_manager = _Extensions(shell=self)  # type: ignore[no-untyped-call]


def _new_shell(profile: str) -> _Shell:
    config = Config({"HistoryManager": {"enabled": False}})
    shell = _Shell.instance(config=config, ipython_dir=profile, compiler_class=_Compiler)
    # This handler would empty the namespace at exit, while calls are still finishing.
    atexit.unregister(shell.atexit_operations)
    warnings.filterwarnings("ignore", "To exit: use")
    nothing = no_var_expand(lambda line, cell=None: None)
    shell.register_magic_function(nothing, "line_cell", "agent")
    return shell
