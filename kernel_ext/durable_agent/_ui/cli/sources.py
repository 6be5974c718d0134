"""Loads a worker's agents from a Python file, a module or a notebook's set-up cells."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from ..._api import host
from ..._client import AgentSource, registry
from ..._core.errors import InvalidInput, NotFound
from ..._secrets.masking import mask
from ..._storage.address import Address
from .tracebacks import failure

_KINDS = "Give a Python file, a notebook, or a module such as shop.agents."


class WorkerHost(host.ScriptHost):
    def __init__(self, journal: Address, *, in_cells: bool) -> None:
        super().__init__()
        # In cells, a tool that is defined again replaces the old one, as it does in a kernel.
        self.interactive = in_cells
        self.loading = True
        self._journal = journal

    def journal(self) -> Address:
        return self._journal

    def before_prompt(self, journal: Address, text: str) -> None:
        if self.loading:
            remedy = (
                "Move it to a cell of its own, which is not a set-up cell."
                if self.interactive
                else 'Put it under `if __name__ == "__main__":`.'
            )
            raise InvalidInput(
                "This starts a run, which every worker would do each time it loads its agents. "
                f"Nothing was written. {remedy}"
            )


def load(source: str, journal: Address) -> list[AgentSource]:
    """Run `source` in this process. Return the latest agent or workflow of each name."""
    path = Path(source).expanduser().absolute()
    is_notebook = path.suffix.lower() == ".ipynb"
    here = WorkerHost(journal, in_cells=is_notebook)
    host.install(lambda: here)

    if not is_notebook and _is_module(source):
        _import(source)
    elif is_notebook:
        from .setup_shell import run_set_up

        run_set_up(_readable(path, source))
    else:
        _run_file(_readable(path, source))
    here.loading = False

    latest = {(found.agent.__kind__, found.agent.name): found.agent for found in registry.all()}
    if not latest:
        remedy = (
            "Tag the cells that build them durable-setup."
            if is_notebook
            else 'Build them at its top level, outside `if __name__ == "__main__":`.'
        )
        raise InvalidInput(f"{source} defines no agent or workflow. {remedy}")
    return list(latest.values())


def _is_module(source: str) -> bool:
    is_name = all(part.isidentifier() for part in source.split("."))
    return is_name and not source.lower().endswith(".py") and not Path(source).is_file()


def _readable(path: Path, typed: str) -> Path:
    try:
        if path.is_dir():
            raise InvalidInput(f"{typed} is a folder. {_KINDS}")
        path.open("rb").close()
    except FileNotFoundError:
        raise NotFound(f"There is no file {mask(typed)}. {_KINDS}") from None
    except OSError as error:
        raise InvalidInput(f"{typed} cannot be read: {error.strerror}.") from None
    return path


def _import(name: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise NotFound(
                f"There is no module {error.name}, in {Path.cwd()} or installed. {_KINDS}"
            ) from None
        raise failure(name, error) from None
    # Python imports any folder, as a package with nothing in it.
    if hasattr(module, "__path__") and getattr(module, "__file__", None) is None:
        raise InvalidInput(f"{name} is a folder. {_KINDS}")


def _run_file(path: Path) -> None:
    """Run a file as a module with the name that `import` would give it.

    The name matters because the module's exception classes are stored and found by it.
    """
    name = path.stem
    if name in sys.modules or name in sys.stdlib_module_names:
        raise InvalidInput(
            f"{path.name} would take the place of the module {name}, which the worker may need. "
            "Rename the file. If it is in a package, give its dotted name."
        )
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except (Exception, SystemExit) as error:
        raise failure(path.name, error) from None
