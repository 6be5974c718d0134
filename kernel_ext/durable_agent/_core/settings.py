"""An agent as data: what the journal records about it, and all that `plan` knows of it."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from .data import Json, digest, encode
from .schemas import portable

ReplayPolicy = Literal["never", "safe"]

CHAT, RESPONSES = "openai", "openai-responses"
"""The `provider` of an `OpenAIModel`, by the API that it uses."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ToolSpec(Frozen):
    name: str
    description: str
    parameters: dict[str, Json]
    replay: ReplayPolicy
    retries: int
    timeout: float | None
    lost_on_restart: str | None = None
    """What the model is told once the process that ran the tool has gone."""
    summary: str | None = None
    """The text before the docstring's first section, if the description holds more than that."""

    @property
    def offered(self) -> dict[str, Json]:
        """What a model is told of the tool."""
        parameters = {"type": "object", "properties": {}} | portable(self.parameters)
        return {"name": self.name, "description": self.description, "parameters": parameters}


class ModelSpec(Frozen):
    """A model as the journal records it, so with no credentials.

    Another `provider`, `name` or `options` makes stored answers stale. Another `address` does not.
    """

    provider: str
    name: str
    address: str | None = None
    """Without credentials."""
    options: dict[str, Json] = {}
    without: list[str] = []
    """What the server has refused, so that requests now leave it out."""

    @property
    def identity(self) -> list[Json]:
        """What its answers depend on. OpenAI's two APIs are two ways to the same model."""
        return [CHAT if self.provider == RESPONSES else self.provider, self.name, self.options]


class AgentSpec(Frozen):
    name: str
    model: ModelSpec
    instructions: str
    tools: dict[str, ToolSpec]
    output_schema: dict[str, Json] | None
    max_turns: int
    context_window: int | None = None
    token_budget: int | None = None
    cost_budget: float | None = None
    approval_timeout: float | None = None
    fallbacks: list[ModelSpec] = []
    hooks: list[str] = []
    """The points at which it has any."""
    limits: list[str] = []
    """The guarantees that its harness cannot keep."""

    @property
    def models(self) -> list[ModelSpec]:
        return [self.model, *self.fallbacks]

    def served_by(self, index: int) -> "AgentSpec":
        return self.changed(model=self.models[index]) if index else self

    def changed(self, **fields: object) -> "AgentSpec":
        """Unlike `model_copy`, this leaves the cached properties behind."""
        own = {name: getattr(self, name) for name in AgentSpec.model_fields}
        return AgentSpec.model_validate(own | fields)

    @cached_property
    def offered_tools(self) -> list[dict[str, Json]]:
        return [tool.offered for tool in self.tools.values()]

    @cached_property
    def size(self) -> int:
        """About how many characters of every request are not the conversation."""
        tools = [[tool.name, tool.description, tool.parameters] for tool in self.tools.values()]
        return len(encode([self.instructions, self.output_schema, tools])) + 60 * len(tools)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the model would be asked something else.

        Where the model is served, and how calls are guarded, do not make an answer stale.
        """
        return self._fingerprint_with(self.model.identity)

    def changes_since(self, before: "AgentSpec", *, is_whole: bool) -> list[str]:
        """What the model would now be told otherwise, in words.

        Unless `is_whole`, a description in `before` may be only its docstring's summary.
        """
        if self.model.provider == "workflow":
            return ["the workflow"] * (self.fingerprint != before.fingerprint)
        differences = {
            "the model": self.model.identity != before.model.identity,
            "the instructions": self.instructions != before.instructions,
            "the output type": self.output_schema != before.output_schema,
            "the list of tools": self.tools.keys() != before.tools.keys(),
        }
        for name in self.tools.keys() & before.tools.keys():
            now, was = self.tools[name], before.tools[name]
            is_same = was.description in (now.description, None if is_whole else now.summary)
            differences[f"the tool `{name}`"] = not is_same or now.parameters != was.parameters
        return [what for what, differs in differences.items() if differs]

    def current_form(self, stored: str | None) -> str | None:
        """A stored fingerprint, as it is computed now if it is this agent's."""
        return self.fingerprint if stored in self.stored_fingerprints else stored

    @cached_property
    def stored_fingerprints(self) -> set[str]:
        """Journals also hold fingerprints that include which of OpenAI's APIs was used."""
        model = [self.model.provider, self.model.name, self.model.options]
        return {self.fingerprint, self._fingerprint_with(model)}

    def _fingerprint_with(self, model: list[Json]) -> str:
        tools = {
            name: [tool.description if tool.summary is None else tool.summary, tool.parameters]
            for name, tool in self.tools.items()
        }
        return digest([model, self.instructions, tools, self.output_schema])
