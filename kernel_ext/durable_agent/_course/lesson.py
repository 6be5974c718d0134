"""`Lesson`: everything that a lesson's notebook needs in addition to durable-agent itself."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .._api import host
from .._api.journal import Journal, shared_journal
from .._api.table import Table
from .._client import arm_crash
from .._core import events as e
from .._core.documents import document_stream
from .._core.errors import InvalidInput, NotFound, listing
from .._integrations.models.interface import Model
from .._integrations.models.openai_model import OpenAIModel
from .._ui.notebook.host import KernelHost
from . import exercises
from .clerk import Chat
from .meter import PRACTICE, Meter
from .world import World

MARKS_VARIABLE = "DURABLE_AGENT_MARKS"
"""During marking, this environment variable names the file that gets each check's result."""

_worlds: dict[Path, World] = {}


class Lesson:
    """A lesson's practice `world`, `model`, `journal` and exercises.

    Args:
        number: The lesson's number.
        model: A real model, or its name. The default is a scripted model, which is free and
            offline.
    """

    def __init__(self, number: int, *, model: str | OpenAIModel | None = None) -> None:
        if number not in exercises.LESSONS:
            raise InvalidInput(f"The lessons are 1 to {max(exercises.LESSONS)}, not {number!r}.")
        if not isinstance(model, str | OpenAIModel | None):
            raise InvalidInput(f"model= is a model's name or an OpenAIModel, not {model!r}.")
        self.number = number
        self._marks = os.environ.get(MARKS_VARIABLE)
        here = host.current()
        if isinstance(here, KernelHost) and host.journal_from_environment():
            here.place.keep_to_its_own()  # `reset` must not archive other notebooks' sessions
        if not isinstance(path := here.journal(), Path):
            raise InvalidInput("A lesson needs a journal of its own. Run `%agent journal FILE`.")
        self._path = path
        self._folder = _folder_for(self._path)
        self.world = _worlds.setdefault(self._folder, World(self._folder / "world.sqlite"))
        real = OpenAIModel(model) if isinstance(model, str) else model
        self._meter = Meter(self.world, None if self._marks else real)  # marking spends nothing
        self._hints = Counter[str]()

    @property
    def model(self) -> Model:
        """The model to pass to `Agent(model=...)`. Its calls are added to `world.bill()`."""
        return self._meter.model

    @property
    def is_scripted(self) -> bool:
        return self._meter.real is None

    @property
    def model_name(self) -> str:
        return self._meter.real.name if self._meter.real else PRACTICE

    @property
    def client(self) -> Any:
        """An `openai.OpenAI` for the lesson's model."""
        return self._meter.client

    def ask(self, messages: Chat, tools: Iterable[Callable[..., Any]] = ()) -> dict[str, Any]:
        """Make one model call without a journal. Returns a Chat Completions message."""
        return self._meter.ask(messages, tools)

    @property
    def journal(self) -> Journal:
        return shared_journal(self._path)

    def file(self, name: str) -> Path:
        """Return a path for one of the student's own files. `reset` deletes these files."""
        if not (isinstance(name, str) and name.strip(".") and Path(name).name == name):
            raise InvalidInput(f"A file's name has no folder in it, unlike {name!r}.")
        (self._folder / "files").mkdir(parents=True, exist_ok=True)
        return self._folder / "files" / name

    def crash(self, name: str, *, hold: bool = True) -> None:
        """Kill the kernel now, unless the crash with this name has already happened.

        With `hold`, the interrupted runs do not continue automatically after the restart.
        """
        client = self.journal.__ref__.client
        point = f"at {name}"
        in_a_check = self.world.__book__.is_scratch
        if not in_a_check and all(crash.point != point for crash in client.crashes()):
            client.crash(e.CrashFired(point=point, origin=e.Origin(), holds=hold))

    def compare(self, guess: Mapping[str, object], **measured: object) -> Table:
        """Return a table of the student's predictions and the measured values."""
        if not isinstance(guess, Mapping):
            raise InvalidInput(f"The predictions are a dict, by name, not {guess!r}.")
        rows = []
        for name, value in measured.items():
            predicted = guess.get(name, ...)
            if predicted is ...:
                verdict = "no prediction"
            else:
                verdict = "right" if predicted == value else "differs"
            rows.append((name, None if predicted is ... else predicted, value, verdict))
        return Table(["", "you predicted", "measured", "verdict"], rows)

    def _exercise(self, name: str) -> exercises.Exercise:
        own = exercises.of_lesson(self.number)
        if str(name) not in own:
            raise NotFound(f"Lesson {self.number} has no exercise {name!r}. It has {listing(own)}.")
        return own[str(name)]

    def check(self, exercise: str, *answer: object) -> None:
        """Print whether an answer passes, using a temporary world and the scripted model."""
        problem = self._exercise(exercise).problem_with(answer, self.world)
        if problem is None:
            print(f"✓ Exercise {exercise} passes.")
        else:
            print(f"✗ Exercise {exercise}, not yet. {problem}")
            print(f'  For a hint, run lesson.hint("{exercise}") in a new cell.')
        if self._marks:
            with Path(self._marks).open("a", encoding="utf-8") as marks:
                marks.write(json.dumps({"exercise": str(exercise), "problem": problem}) + "\n")

    def hint(self, exercise: str) -> None:
        """Print an exercise's hints. Each call reveals one more hint."""
        hints = self._exercise(exercise).hints
        self._hints[exercise] += 1
        for number, hint in enumerate(hints[: self._hints[exercise]], 1):
            print(f"Hint {number} of {len(hints)}: {hint}")

    def reset(self) -> None:
        """Empty the world and the files, archive the sessions, and forget the crashes."""
        if self._marks:
            return  # marking starts clean, and a reset would make each crash fire on every run
        arm_crash(None)
        if self._path.exists():
            journal = self.journal
            for session in journal.sessions:
                session.archive()
            _empty_shared_documents(journal)
            journal.__ref__.client.forget_crashes()
        self.world.__book__.clear()
        shutil.rmtree(self._folder / "files", ignore_errors=True)
        print("The lesson is as new. Take this call out again, or every Run All starts over.")

    def __repr__(self) -> str:
        model = "the scripted model" if self.is_scripted else self.model_name
        return f"<Lesson {self.number}, with {model}. Its world is in {self._folder.name}>"


def _folder_for(journal: Path) -> Path:
    return journal.with_name(journal.stem.removesuffix(".agent") + ".practice")


def _empty_shared_documents(journal: Journal) -> None:
    empty = [{"op": "replace", "path": "", "value": {}}]
    found = journal.sql("SELECT name, version FROM documents WHERE scope = 'journal'")
    for name, version in found:
        change = e.DocumentChanged(name=name, version=version, patch=empty, whole=True)
        journal.__ref__.client.write(document_stream(name), change)
