"""Records the kernels that have agents, so that the command line can find a journal's kernel."""

import contextlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import psutil

from . import folder


@dataclass(frozen=True)
class Kernel:
    pid: int
    born: float
    connection_file: str
    notebook: str | None = None
    """The real path of the kernel's notebook."""

    @property
    def alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 0.5 and process.status() != "zombie"
        except psutil.Error:
            return False


def announce(connection_file: str, journals: Collection[str], notebook: Path | None) -> None:
    folder.update(
        folder.place("kernels", str(os.getpid())),
        born=psutil.Process().create_time(),
        connection_file=connection_file,
        journals=sorted(journals),
        notebook=notebook and os.path.realpath(notebook),
    )


def using(journals: Collection[str | Path]) -> list[Kernel]:
    """The live kernels that use these journals, newest first. Deletes dead kernels' records."""
    found = []
    for path in folder.place("kernels").glob("[0-9]*"):
        record = folder.load(path) or {}
        born, connection_file = record.get("born", 0), record.get("connection_file", "")
        kernel = Kernel(int(path.name), born, connection_file, record.get("notebook"))
        if not kernel.alive:
            with contextlib.suppress(OSError):
                path.unlink()
        elif {*map(str, journals)} & {*record.get("journals", ())}:
            found.append(kernel)
    return sorted(found, key=lambda kernel: -kernel.born)
