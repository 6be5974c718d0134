"""Manages the processes and the temporary folder of one start of a harness."""

import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from ..._core import limits
from ..._secrets import known

SUPERVISOR = Path(__file__).with_name("process_supervisor.py")
EXIT_TIMEOUT = 5.0
STDERR_TAIL = 2000


class Programs:
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._folder = Path(tempfile.mkdtemp(prefix="durable-agent-")).resolve()
        self._mark, self._stderr = self._folder / "wanted", self._folder / "stderr"
        self._launched: list[Process] = []
        self.scratch = self._folder / "scratch"
        self.scratch.mkdir()
        self._mark.touch()

    def guarded(self, command: Sequence[str]) -> list[str]:
        """Wrap a command so that it runs under the process supervisor."""
        packages = Path(psutil.__file__).parents[1]
        given = [SUPERVISOR, packages, os.getpid(), self._mark, *command]
        return [sys.executable, "-I", "-S", *map(str, given)]

    async def launch(self, command: Sequence[str], env: Mapping[str, str] | None) -> Process:
        known.learn_settings(env or {})
        known.learn_folder(self._cwd)
        with self._stderr.open("ab") as stderr:
            process = await asyncio.create_subprocess_exec(
                *self.guarded(command),
                cwd=self._cwd,
                env={**os.environ, **(env or {})},
                stdin=PIPE,
                stdout=PIPE,
                stderr=stderr,
                limit=limits.PROMPT * 10,  # a line may hold a whole file
                start_new_session=True,
            )
        self._launched.append(process)
        return process

    def stderr_tail(self) -> str:
        """Return the end of what the processes have written to stderr."""
        with contextlib.suppress(OSError), self._stderr.open("rb") as stderr:
            stderr.seek(max(self._stderr.stat().st_size - STDERR_TAIL, 0))
            return stderr.read().decode(errors="replace").strip()
        return ""

    def end(self) -> None:
        """Tell the supervisors to kill their processes soon. Any thread may call this."""
        self._mark.unlink(missing_ok=True)

    async def close(self) -> None:
        self.end()
        for process in self._launched:
            with contextlib.suppress(TimeoutError, RuntimeError, OSError):
                if process.stdin:
                    process.stdin.close()
                await asyncio.wait_for(process.wait(), EXIT_TIMEOUT)
            # asyncio has no public way to close the pipes of a process.
            process._transport.close()  # type: ignore[attr-defined]  # noqa: SLF001
        shutil.rmtree(self._folder, ignore_errors=True)
