"""An error in the user's code, with the user's frames alone."""

import importlib
import os
import sys
from pathlib import Path
from traceback import StackSummary, TracebackException

from ..._core import errors
from ..._secrets.masking import mask


def failure(what: str, error: BaseException) -> errors.DurableAgentError:
    """`what` is the file, the module or the cell that raised `error`."""
    told = TracebackException.from_exception(error)
    _prune(told, _machinery())
    text = "".join(told.format()).replace(f"{errors.__name__}.", "").rstrip()
    match error:
        case SystemExit():
            why = "exited while it was loading"
        case SyntaxError() if not told.stack:
            why = "is not valid Python"
        case _:
            why = "failed"
    return errors.DurableAgentError(mask(f"{what} {why}.\n\n{text}"))


def _machinery() -> tuple[str, ...]:
    """How the names of the files begin that run the user's code, or refuse it."""
    packages = [sys.modules["durable_agent"], importlib, sys.modules.get("IPython")]
    folders = [Path(package.__file__ or "").parent for package in packages if package]
    return "<frozen ", *(f"{folder}{os.sep}" for folder in folders)


def _prune(told: TracebackException, hidden: tuple[str, ...]) -> None:
    told.stack = StackSummary.from_list(
        [frame for frame in told.stack if not frame.filename.startswith(hidden)]
    )
    for other in filter(None, [told.__cause__, told.__context__, *(told.exceptions or ())]):
        _prune(other, hidden)
