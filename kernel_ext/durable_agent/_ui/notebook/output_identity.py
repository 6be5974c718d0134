"""The id and metadata of a saved output. They stay the same when the cell is run again."""

import contextlib

from ..._client import AgentSource, Client
from ..._core.data import Json, digest
from ..._core.errors import InvalidInput
from .cells import Execution


def output_id(execution: Execution, *shown: Json) -> str:
    execution.outputs += 1
    return digest([execution.cell_id or execution.source, execution.outputs, shown])[:16]


def metadata_for(client: Client, agent: AgentSource | None) -> dict[str, Json]:
    """Metadata that lets a copy of the notebook find the journal, or see that it is missing."""
    is_unsafe = False
    with contextlib.suppress(InvalidInput):
        tools = agent.__definition__().tools.values() if agent else ()
        is_unsafe = any(tool.spec.replay != "safe" or tool.delegate for tool in tools)
    return {"durable_agent": {"journal": client.journal_id, "unsafe": is_unsafe}}
