"""LLM agents in Jupyter that survive crashes.

Names are imported on first use, so that `%load_ext durable_agent` is quick.
"""

import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

if _typing.TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ._api.agent import Agent
    from ._api.batch import Batch
    from ._api.journal import Journal
    from ._api.run import Run
    from ._api.session import UNCHANGED, Session
    from ._api.step import Step
    from ._api.waits import sleep, wait_for
    from ._api.workflow import Workflow, workflow
    from ._core.errors import (
        AgentChanged,
        DocumentError,
        DurableAgentError,
        FatalError,
        InvalidInput,
        JournalBusy,
        JournalDamaged,
        JournalError,
        NotFinished,
        NotFound,
        RunFailed,
        TaskFailed,
    )
    from ._core.messages import Call, Reply
    from ._core.settings import ModelSpec
    from ._core.usage import Usage
    from ._integrations.mcp.toolset import MCPTools
    from ._integrations.models.interface import Model, ModelError, Request
    from ._integrations.models.openai_model import OpenAIModel
    from ._integrations.otel.switch import instrument
    from ._integrations.tools.lazy import LazyTools
    from ._integrations.tools.skills import Skills
    from ._storage.custom.interface import Store
    from ._tools.context import Context
    from ._tools.document import Document
    from ._tools.function import tool
    from ._tools.hooks import Block, HookEvent, hook
    from ._tools.services import service
    from ._tools.task import task
    from ._ui.notebook.widget import Timeline

__all__ = [
    "UNCHANGED",
    "Agent",
    "AgentChanged",
    "Batch",
    "Block",
    "Call",
    "Context",
    "Document",
    "DocumentError",
    "DurableAgentError",
    "FatalError",
    "HookEvent",
    "InvalidInput",
    "Journal",
    "JournalBusy",
    "JournalDamaged",
    "JournalError",
    "LazyTools",
    "MCPTools",
    "Model",
    "ModelError",
    "ModelSpec",
    "NotFinished",
    "NotFound",
    "OpenAIModel",
    "Reply",
    "Request",
    "Run",
    "RunFailed",
    "Session",
    "Skills",
    "Step",
    "Store",
    "TaskFailed",
    "Timeline",
    "Usage",
    "Workflow",
    "hook",
    "instrument",
    "service",
    "sleep",
    "task",
    "tool",
    "wait_for",
    "workflow",
]

_HOMES = {
    "UNCHANGED": "_api.session",
    "Agent": "_api.agent",
    "Batch": "_api.batch",
    "Context": "_tools.context",
    "Document": "_tools.document",
    "Block": "_tools.hooks",
    "HookEvent": "_tools.hooks",
    "LazyTools": "_integrations.tools.lazy",
    "MCPTools": "_integrations.mcp.toolset",
    "Skills": "_integrations.tools.skills",
    "Journal": "_api.journal",
    "OpenAIModel": "_integrations.models.openai_model",
    "Call": "_core.messages",
    "Model": "_integrations.models.interface",
    "ModelError": "_integrations.models.interface",
    "ModelSpec": "_core.settings",
    "Reply": "_core.messages",
    "Request": "_integrations.models.interface",
    "Usage": "_core.usage",
    "Run": "_api.run",
    "Session": "_api.session",
    "Step": "_api.step",
    "Store": "_storage.custom.interface",
    "Timeline": "_ui.notebook.widget",
    "Workflow": "_api.workflow",
    "hook": "_tools.hooks",
    "instrument": "_integrations.otel.switch",
    "service": "_tools.services",
    "sleep": "_api.waits",
    "task": "_tools.task",
    "tool": "_tools.function",
    "wait_for": "_api.waits",
    "workflow": "_api.workflow",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("harnesses", "testing", "tools", "workflows"):
            return _import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(_import_module(f".{_HOMES.get(name, '_core.errors')}", __name__), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "harnesses", "load_ipython_extension", "testing", "tools", "workflows"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Add `%%agent` and `%agent`. IPython calls this for `%load_ext durable_agent`."""
    from ._ui.notebook.extension import load

    load(shell)


def _follow_cells() -> None:
    """In a kernel, a plain import is enough for the rules about cells to hold."""
    shell = getattr(_sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        from ._ui.notebook.extension import follow

        follow(shell)


_follow_cells()
