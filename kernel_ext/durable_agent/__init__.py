"""LLM agents in Jupyter that survive crashes.

Names are imported on first use, so that `%load_ext durable_agent` is quick.
"""

import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

if _typing.TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ._api.agent import Agent
    from ._api.journal import Journal
    from ._api.run import Run
    from ._api.session import UNCHANGED, Session
    from ._api.step import Step
    from ._core.errors import (
        DocumentError,
        DurableAgentError,
        InvalidInput,
        JournalBusy,
        JournalDamaged,
        JournalError,
        NotFinished,
        NotFound,
        RunFailed,
    )
    from ._models.openai_chat import OpenAIModel
    from ._notebook.widget import Timeline
    from ._tools.context import Context
    from ._tools.document import Document
    from ._tools.function import tool

__all__ = [
    "UNCHANGED",
    "Agent",
    "Context",
    "Document",
    "DocumentError",
    "DurableAgentError",
    "InvalidInput",
    "Journal",
    "JournalBusy",
    "JournalDamaged",
    "JournalError",
    "NotFinished",
    "NotFound",
    "OpenAIModel",
    "Run",
    "RunFailed",
    "Session",
    "Step",
    "Timeline",
    "tool",
]

_HOMES = {
    "UNCHANGED": "_api.session",
    "Agent": "_api.agent",
    "Context": "_tools.context",
    "Document": "_tools.document",
    "Journal": "_api.journal",
    "OpenAIModel": "_models.openai_chat",
    "Run": "_api.run",
    "Session": "_api.session",
    "Step": "_api.step",
    "Timeline": "_notebook.widget",
    "tool": "_tools.function",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("testing", "tools"):
            return _import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(_import_module(f".{_HOMES.get(name, '_core.errors')}", __name__), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "load_ipython_extension", "testing", "tools"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Add `%%agent` and `%agent`. IPython calls this for `%load_ext durable_agent`."""
    from ._notebook.extension import load

    load(shell)


def _follow_cells() -> None:
    """In a kernel, a plain import is enough for the rules about cells to hold."""
    shell = getattr(_sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        from ._notebook.extension import follow

        follow(shell)


_follow_cells()
