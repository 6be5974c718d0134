"""The base class of the adapters, which checks their arguments and finds the program to run."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._core.errors import InvalidInput, NotFound
from ..._secrets.known import learn_settings
from ..models.harness import Harness, HasWorkspace, Place


def extra(name: str) -> str:
    return f'In a clone of durable-agent, run `pip install ".[{name}]"`'


class Program(Harness):
    """A harness that runs an outside program, with the user's settings and login.

    Args:
        cwd: The folder that the program works in, or a `Sandbox`.
        model: The program's name for a model. By default, the program chooses.
        env: Variables to add to the program's environment. They are not stored.
        command: The program's path, if it is not in the usual place.
    """

    takes_tools = True

    def __init__(
        self,
        cwd: Place | HasWorkspace = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        command: Place | None = None,
    ) -> None:
        super().__init__(cwd)
        program = os.fspath(command) if isinstance(command, os.PathLike) else command
        env = {} if env is None else env
        if model is not None and not (_is_text(model) and model):
            raise InvalidInput(f"model= is the name of one of its models, not {model!r}.")
        if program is not None and not (_is_text(program) and program):
            raise InvalidInput(f"command= is the path of the program, not {command!r}.")
        if not isinstance(env, Mapping) or not all(map(_is_text, [*env, *env.values()])):
            raise InvalidInput("env= maps the names of variables to strings.")
        # A relative path is relative to our working folder, although the program starts in `cwd`.
        is_path = program and (os.sep in program or isinstance(command, os.PathLike))
        self._command = str(Path(program or "").expanduser().absolute()) if is_path else program
        self._model, self._env = model, dict(env)
        learn_settings(env)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"model": self._model}

    def _find(self, usual: str, how_to_get_it: str) -> str:
        wanted = self._command or usual
        if found := shutil.which(wanted, path=self._env.get("PATH")):
            return str(Path(found).absolute())
        raise NotFound(
            f"There is no program {wanted!r}. {how_to_get_it}, or give its path as command=."
        )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value
