"""Every error that the package raises. A message says what happened, what is safe, what to do."""

from collections.abc import Iterable


class DurableAgentError(Exception):
    """The base of every error that durable-agent raises."""


class InvalidInput(DurableAgentError, ValueError):
    """An argument, a definition or a decision was refused. Nothing was written."""


class NotFound(DurableAgentError, LookupError):
    """No agent, session or step goes by that name."""


class NotFinished(DurableAgentError):
    """The run has no answer yet."""


class RunFailed(DurableAgentError):
    """The run failed. Once the cause is put right, it can be resumed."""


class WaitTimeout(DurableAgentError, TimeoutError):
    """`wait()` ran out of time, and the run goes on. In a workflow, no signal came in time."""


class FatalError(DurableAgentError):
    """Raise this in a safe task or tool when trying again cannot help."""


class TaskFailed(DurableAgentError):
    """A workflow's call was denied or cancelled, or raised an error whose type cannot be found."""


class AgentChanged(DurableAgentError):
    """A batch has answers from its agent or workflow as it was before. Nothing was written."""


class DocumentError(DurableAgentError):
    """A document and its stored data do not fit each other."""


class JournalError(DurableAgentError):
    """The journal cannot be found, opened, read or written."""


class JournalBusy(JournalError):
    """Another process holds the journal."""


class JournalDamaged(JournalError):
    """The journal is damaged, or holds less than it did. It has not been changed."""


def listing(names: Iterable[str], most: int = 8) -> str:
    """Spell out the names that would have been right."""
    known = [repr(name) for name in names]
    more = f" and {len(known) - most} more" if len(known) > most else ""
    return (", ".join(known[:most]) or "none") + more
