"""Fixtures for harness checks: a new folder and journal, and commands that record their runs."""

import contextlib
import secrets
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..._api.agent import Agent
from ..._api.handles import Run, Step
from ..._core.data import encode
from ..._core.errors import InvalidInput, JournalError
from ..._integrations.models.harness import Harness
from ..scratch import ScratchProcess
from .harness_recorder import Watched
from .store_rig import Fault, require

NAME = "check_harness"
_EFFECT_DELAY = 0.3
"""The number of seconds to wait before concluding that a command has not run."""
_TIME_TO_STOP = 10.0


@dataclass(frozen=True)
class Setting:
    make: Callable[[Path], Harness]
    prompt: Callable[[str], str]
    recall: str | None
    timeout: float


class Job:
    """A command that counts its runs, and prints a word that is in no prompt."""

    def __init__(self, folder: Path, *, is_slow: bool) -> None:
        self.name, self.word = f"job{secrets.token_hex(4)}", f"word{secrets.token_hex(4)}"
        self.command, self._marks = f"sh {self.name}.sh", folder / f"{self.name}.ran"
        # A slow job ends when its folder is deleted, even if nothing stops it.
        wait = f"while [ -e {self.name}.sh ]; do sleep 0.1; done\n" if is_slow else ""
        script = f"echo ran >> {self._marks.name}\n{wait}echo {self.word}\n"
        (folder / f"{self.name}.sh").write_text(script)

    @property
    def runs(self) -> int:
        return len(self._marks.read_text().split()) if self._marks.exists() else 0

    def has_run_by_now(self) -> bool:
        time.sleep(_EFFECT_DELAY)
        return self.runs > 0


class Workshop:
    def __init__(self, setting: Setting) -> None:
        self.setting, self._deadline = setting, time.monotonic() + setting.timeout
        self._temporary = tempfile.TemporaryDirectory(prefix=NAME, ignore_cleanup_errors=True)
        self._root = Path(self._temporary.name).resolve()
        self._open()

    def _open(self) -> None:
        self._process = ScratchProcess(self._root / "journal.duckdb", is_throwaway=False)

    def move(self) -> None:
        """Continue with a new harness, in a new folder."""
        self._folder = Path(tempfile.mkdtemp(dir=self._root))
        self._make_agent()

    def _make_agent(self) -> None:
        made = self.setting.make(self._folder)
        if not isinstance(made, Harness) or made.cwd != self._folder:
            raise InvalidInput(f"make(folder) must give a Harness with that cwd, not {made!r}.")
        self.harness = Watched(made)
        self.agent = Agent(NAME, harness=self.harness, journal=self._process.journal)

    def die_and_come_back(self) -> None:
        self._process.die()
        self.wait_until_stopped()
        self._open()
        self._make_agent()

    def job(self, *, is_slow: bool = False) -> Job:
        return Job(self._folder, is_slow=is_slow)

    def start(self, job: Job) -> Run:
        """Start the job's run. The same job always gives the same run, even after a crash."""
        text = self.setting.prompt(job.command)
        return self.agent.start(text, session=NAME, request_id=job.name)

    def until(self, ready: Callable[[], object], what: str) -> None:
        while not ready():
            require(time.monotonic() < self._deadline, f"Time ran out while waiting for {what}.")
            time.sleep(0.01)

    def gate(self, run: Run, job: Job) -> Step:
        """Wait for the job's gate, and deny any other gate."""

        def found() -> list[Step]:
            return [step for step in run.pending if job.command in encode(step.input)]

        self.until(lambda: job.runs or found() or self._has_ended(run, job), "it to ask")
        require(not job.runs, "The command ran before it was approved. Wait for link.ask().")
        require(found(), f"It never asked to run `{job.command}`: {run!r}")
        return found()[0]

    def answer(self, run: Run) -> str:
        """Wait for the run's answer, and deny every gate."""
        self.until(lambda: self._has_ended(run), "its answer")
        return str(run.output)

    def _has_ended(self, run: Run, spared: Job | None = None) -> bool:
        for step in run.pending:
            if spared is None or spared.command not in encode(step.input):
                run.session.deny(step, "Run nothing more. Just answer.")
        if (status := run.status) in ("failed", "paused"):
            raise Fault(f"The run is {status}: {run.reason}")
        return status == "done"

    def wait_until_stopped(self) -> None:
        deadline = min(self._deadline, time.monotonic() + _TIME_TO_STOP)
        while (self.harness.running or self._processes()) and time.monotonic() < deadline:
            time.sleep(0.05)
        require(not self.harness.running, "It did not leave start(). Let cancellation through.")
        left = ", ".join(self._processes())
        require(not left, f"It left {left} running. Start programs with link.launch().")

    def _processes(self) -> list[str]:
        """The processes that run in our folder. Searching by folder also finds orphaned ones."""
        known = (process.info for process in psutil.process_iter(["cwd", "name", "pid"]))
        here = (p for p in known if p["cwd"] and Path(p["cwd"]).is_relative_to(self._root))
        return [f"{process['name']} (pid {process['pid']})" for process in here]

    def clear_away(self) -> None:
        with contextlib.suppress(JournalError):
            self._process.die()
        self._temporary.cleanup()
