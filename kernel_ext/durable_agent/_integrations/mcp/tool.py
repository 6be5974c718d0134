"""Adapts one tool of an MCP server to the runtime's `Tool` interface."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from typing import Any, Self

import jsonschema
import mcp_types as types
from referencing import Registry

from ..._core.data import Json, encode, shorten
from ..._core.settings import ReplayPolicy, ToolSpec
from ..._inputs.reading import Dependencies
from ..._runtime import capture
from ..._tools.context import Context
from ..._tools.document import Document
from ..._tools.function import DEFAULT_RETRIES, Policy
from ..._tools.interface import BadArguments
from ..._tools.values import to_data
from .link import Link
from .results import Structured, ToolError, read_result
from .server import Lease, on_loop


class MCPTool:
    documents: tuple[type[Document], ...] = ()
    is_async = True
    preview = delegate = undo = None

    def __init__(
        self,
        lease: Lease,
        listed: types.Tool,
        *,
        name: str,
        label: str,
        replay: ReplayPolicy,
        needs_approval: Policy,
        timeout: float | None,
        withdrawn: bool,
    ) -> None:
        self._lease, self._listed, self._withdrawn = lease, listed, withdrawn
        self._address = address = lease.server.address
        self.needs_approval = needs_approval
        self._schema: dict[str, Json] = to_data(listed.input_schema)
        # Model APIs refuse a schema that lacks "type" or "properties".
        shown = self._schema | {"type": "object", "properties": self._properties}
        described = to_data(listed.description or listed.title or "")
        self.spec = ToolSpec(
            name=name,
            description=address.secrets.in_result(described),
            parameters=address.secrets.in_result(
                {k: v for k, v in shown.items() if k != "$schema"}
            ),
            replay=replay,
            retries=DEFAULT_RETRIES if replay == "safe" else 0,
            timeout=timeout,
        )
        # After a restart, a call that was approved for one server must not silently go to another.
        self._server = Dependencies(settings={f"the MCP server {label}": address.identity})

    @property
    def _properties(self) -> dict[str, Json]:
        found = self._schema.get("properties")
        return found if isinstance(found, dict) else {}

    def __repr__(self) -> str:
        return f"<MCP tool {self.spec.name}: replay={self.spec.replay!r}>"

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        name = self.spec.name
        if self._withdrawn:
            raise BadArguments(f"The server no longer offers {name}, so it was not called.")
        if faults := _faults(self._schema, dict(arguments)):
            details = self._address.secrets.in_result("; ".join(faults[:10]))
            raise BadArguments(f"Invalid arguments for {name}: {details}.")
        described = {k: v for k, v in self._properties.items() if isinstance(v, dict)}
        return {k: v["default"] for k, v in described.items() if "default" in v} | dict(arguments)

    async def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> object:
        say = capture.sink.get() or len
        listed = self._listed

        async def send(link: Link) -> types.CallToolResult:
            # The call was allowed because of the tool's listing at that time, so check it again.
            now = link.tools.get(listed.name)
            if now is None or now.annotations != listed.annotations:
                raise ToolError("The server has changed or withdrawn the tool. It was not called.")
            return await link.call(listed.name, dict(arguments), context.idempotency_key, say)

        result = await asyncio.wrap_future(on_loop(self._lease.server.use(send)))
        return read_result(result, self._address.secrets)

    def store(self, value: object) -> Json:
        return to_data(value.data if isinstance(value, Structured) else value)

    def dependencies(self, arguments: Json = None) -> Dependencies:
        return self._server if arguments is None else Dependencies()

    def latest(self) -> Self:
        return self


def _faults(schema: dict[str, Json], arguments: dict[str, Json]) -> list[str]:
    """List the schema errors in the arguments, so that nobody must approve a call that will fail.

    The server makes the final check. Patterns are left to the server: they are JavaScript regular
    expressions, and a slow one would stall the commit loop. A `$ref` is never fetched.
    """
    text = encode(schema)
    depends_on_patterns = '"pattern"' in text and re.search(r'"(oneOf|not|if|\$ref)"', text)
    if depends_on_patterns or '"patternProperties"' in text:
        schema = {"required": schema.get("required", [])}
    with contextlib.suppress(Exception):  # a broken schema
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind = jsonschema.validators.extend(kind, {"pattern": lambda *_: ()})
        return [
            ": ".join(filter(None, [".".join(map(str, fault.path)), shorten(fault.message, 300)]))
            for fault in kind(schema, registry=Registry()).iter_errors(arguments)
        ]
    return []
