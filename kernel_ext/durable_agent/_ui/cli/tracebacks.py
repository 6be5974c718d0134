"""Formats an error in the user's code, with only the user's frames in the traceback."""

import importlib
import os
import sys
from pathlib import Path
from traceback import StackSummary, TracebackException

from ..._core import errors
from ..._secrets.masking import mask


def failure(what: str, error: BaseException) -> errors.DurableAgentError:
    """Build the error to report. `what` names the file, module or cell that raised `error`."""
    trace = TracebackException.from_exception(error)
    _prune(trace, _hidden_prefixes())
    text = "".join(trace.format()).replace(f"{errors.__name__}.", "").rstrip()
    match error:
        case SystemExit():
            why = "exited while it was loading"
        case SyntaxError() if not trace.stack:
            why = "is not valid Python"
        case _:
            why = "failed"
    return errors.DurableAgentError(mask(f"{what} {why}.\n\n{text}"))


def _hidden_prefixes() -> tuple[str, ...]:
    """The file name prefixes of the frames to hide: durable-agent, importlib and IPython."""
    packages = [sys.modules["durable_agent"], importlib, sys.modules.get("IPython")]
    folders = [Path(package.__file__ or "").parent for package in packages if package]
    return "<frozen ", *(f"{folder}{os.sep}" for folder in folders)


def _prune(trace: TracebackException, hidden: tuple[str, ...]) -> None:
    trace.stack = StackSummary.from_list(
        [frame for frame in trace.stack if not frame.filename.startswith(hidden)]
    )
    for other in filter(None, [trace.__cause__, trace.__context__, *(trace.exceptions or ())]):
        _prune(other, hidden)
