"""Stand-ins for a harness's own tools. To call one is to let the program make its call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._core.data import Json
from .._core.errors import FatalError
from .._core.harness_steps import OTHER, UNASKED
from .._core.settings import ToolSpec
from .._inputs.reading import Dependencies
from .._models.harness import Harness
from .._tools.context import Context
from .._tools.document import Document
from .._tools.values import to_data
from .calls import current_flight


class ToolError(FatalError):
    pass


@dataclass(frozen=True, eq=False)
class HarnessTool:
    spec: ToolSpec
    documents: tuple[type[Document], ...] = ()
    is_async = True
    preview = delegate = undo = None

    @property
    def needs_approval(self) -> bool:
        return self.spec.replay != "safe"

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        return dict(arguments)

    async def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> str:
        flight = current_flight.get()
        assert flight and flight.engine
        result = await flight.engine.scheduler.harnesses.make(flight.session, flight.step)
        if result.is_error:
            raise ToolError(result.text)
        return result.text

    def store(self, value: object) -> Json:
        return to_data(value)

    def dependencies(self, arguments: Json = None) -> Dependencies:
        return Dependencies()

    def latest(self) -> "HarnessTool":
        return self


def tools_of(harness: Harness) -> list[HarnessTool]:
    kinds = {**harness.tools, OTHER: "command", UNASKED: "read"}
    return [
        HarnessTool(
            ToolSpec(
                name=name,
                description="",
                parameters={"type": "object"},
                replay="safe" if kind == "read" else "never",
                retries=0,
                timeout=None,
            )
        )
        for name, kind in kinds.items()
    ]
