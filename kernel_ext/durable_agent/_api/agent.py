"""`Agent`: a model, instructions and tools, known by a name."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from .._core.data import Json, well_formed
from .._core.errors import InvalidInput
from .._core.settings import AgentSpec, ModelSpec, ToolSpec
from .._features.harnesses.runs import HarnessModel
from .._features.harnesses.tools import tools_of
from .._features.sessions.branches import checked_name, checked_prompt
from .._integrations.models.harness import Harness
from .._integrations.models.interface import Model
from .._integrations.models.openai_model import OpenAIModel
from .._runtime.agents import Definition
from .._secrets import known as secrets
from .._secrets.masking import mask, mask_data
from .._storage.custom.interface import Store
from .._tools.function import FunctionTool, Policy
from .._tools.hooks import gather
from .._tools.rich import prompt_parts
from .batch import Batch
from .journal import Journal
from .launcher import Launcher, OnChange, checked_on_change, is_amount
from .run import Run
from .session import Session
from .subagent import Subagent
from .toolkit import Toolkit

_LIMITS = ("max_turns", "context_window", "token_budget", "cost_budget", "approval_timeout")
_NOT_FOR_A_HARNESS = ("before_model", "after_model", "after_tool")
_SETTINGS = (
    "harness",
    "model",
    "instructions",
    "tools",
    "output_type",
    "hooks",
    *_LIMITS,
    "on_change",
)

Prompt = str | Sequence[object]


def _computes_spec(model: object) -> bool:
    found = inspect.getattr_static(model, "spec", None)
    is_ours = str(getattr(getattr(found, "fget", None), "__module__", "")).startswith(
        "durable_agent."
    )
    return model is not None and not (is_ours or isinstance(found, ModelSpec))


def _as_sent(tool: ToolSpec) -> ToolSpec:
    """A default or a docstring may hold a secret."""
    told = {"description": tool.description, "parameters": tool.parameters}
    masked = mask_data(told)
    return tool if masked == told else tool.model_copy(update=masked)


class Agent(Launcher):
    """An agent. After a restart, its unfinished runs find it again by its name.

    Args:
        name: Also the name of the conversation that `%%agent NAME` continues.
        model: A model, or the name of one, which stands for `OpenAIModel(name)`. Of a list, the
            next takes over while one is down, gone or out of quota.
        instructions: The system prompt.
        tools: Functions made with `@tool`, `MCPTools`, `Skills` and `LazyTools`. A bare function
            counts as an unsafe tool.
        output_type: A type that pydantic can check. The answer is text by default.
        max_turns: A run pauses after this many model calls.
        journal: A `Journal`, a path, a URL or a `Store`. By default, the notebook's own.
        context_window: The model's, in tokens. Before it fills, the start of the conversation
            is summarised in the background.
        token_budget: A run pauses once it and its subagents have used this many tokens.
        cost_budget: The same, in US dollars. It pauses too if a price is unknown.
        approval_timeout: Seconds after which a gate that nobody has decided denies its call.
        hooks: Functions marked with `@hook`, or objects with methods named for the points.
        harness: A coding agent from `durable_agent.harnesses`, in place of `model`.
        on_change: What becomes of a stored run whose inputs have changed, when it is asked for
            again: "rerun" it from the first step that differs, or "keep" it and mark it stale.

    All but `name`, `journal` and `harness` can be assigned later, with effect from the next call.
    """

    _kind = "agent"
    harness: Harness | None
    model: Any
    hooks: tuple[Any, ...]
    instructions: str
    tools: tuple[Any, ...]
    output_type: Any
    max_turns: int
    context_window: int | None
    token_budget: int | None
    cost_budget: float | None
    approval_timeout: float | None

    def __init__(
        self,
        name: str,
        *,
        model: str | Model | Sequence[str | Model] | None = None,
        instructions: str = "",
        tools: Iterable[Any] = (),
        output_type: Any = None,
        max_turns: int = 100,
        journal: Journal | Store | str | os.PathLike[str] | None = None,
        context_window: int | None = None,
        token_budget: int | None = None,
        cost_budget: float | None = None,
        approval_timeout: float | None = None,
        hooks: Iterable[Any] = (),
        harness: Harness | None = None,
        on_change: OnChange = "rerun",
    ) -> None:
        super().__init__(checked_name(name, "An agent's name"), journal)
        self._cached: Definition | None = None
        self._offered: object = None
        self._output: TypeAdapter[Any] | None = None
        limits = (max_turns, context_window, token_budget, cost_budget, approval_timeout)
        given = (harness, model, instructions, tools, output_type, hooks, *limits, on_change)
        for setting, value in zip(_SETTINGS, given, strict=True):
            vars(self)[setting] = self._checked(setting, value)
        self._read_specs()
        self._announce()

    def __setattr__(self, setting: str, value: Any) -> None:
        if setting not in _SETTINGS:
            return super().__setattr__(setting, value)
        if setting == "harness":
            raise InvalidInput("An agent keeps its harness. Make another Agent of the same name.")
        vars(self)[setting] = self._checked(setting, value)
        self._read_specs()
        self._cached = None
        return self._announce()

    def _checked(self, setting: str, value: Any) -> Any:
        def refuse(expected: str) -> InvalidInput:
            return InvalidInput(f"The agent {self.name!r}: {setting} {expected}, not {value!r}.")

        match setting:
            case "harness" if not isinstance(value, Harness | None):
                raise refuse('is one of durable_agent.harnesses, such as ClaudeCode(cwd="repo")')
            case "harness":
                self._its_own = tools_of(value) if value else []
            case "model" | "context_window" if self.harness:
                if value is not None:
                    raise refuse("is its harness's own business, so it is None")
            case "model" if isinstance(value, str):
                return OpenAIModel(value)
            case "model" if isinstance(value, list | tuple) and value:
                if any(isinstance(each, list | tuple) for each in value):
                    raise refuse("is a flat list")
                return tuple(self._checked(setting, each) for each in value)
            case "model" if not isinstance(value, Model):
                raise refuse("is a model's name, a Model such as OpenAIModel, or a list of those")
            case "hooks":
                value = tuple(value) if isinstance(value, Iterator) else value
                hooks = gather(value)
                if self.harness and (points := [p for p in _NOT_FOR_A_HARNESS if p in hooks]):
                    raise InvalidInput(
                        f"The agent {self.name!r}: a harness talks to its model by itself, so a "
                        f"hook at {points[0]} could change nothing. Remove that hook."
                    )
                self._hooks = hooks
                return tuple(value)
            case "on_change":
                return checked_on_change(value)
            case "instructions" if not isinstance(value, str):
                raise refuse("is text")
            case "max_turns" if type(value) is not int or value < 1:
                raise refuse("is a whole number from 1 up")
            case "context_window" | "token_budget" | "cost_budget" | "approval_timeout" if (
                value is None
            ):
                pass
            case "context_window" if type(value) is not int or value < 256:
                raise refuse("is a whole number of tokens from 256 up, or None")
            case "token_budget" if type(value) is not int or value < 1:
                raise refuse("is a whole number of tokens from 1 up, or None")
            case "cost_budget" if not is_amount(value):
                raise refuse("is a number of US dollars above zero, or None")
            case "approval_timeout" if not is_amount(value):
                raise refuse("is a number of seconds above zero, or None")
            case "tools" if isinstance(value, str) or not isinstance(value, Iterable):
                raise refuse("is a list of functions")
            case "tools":
                toolkit = Toolkit(self.name, value, [tool.spec.name for tool in self._its_own])
                if self.harness and toolkit.given and not self.harness.takes_tools:
                    raise refuse(f"must be empty, since {self.harness.name} takes none")
                self._toolkit = toolkit
                return self._toolkit.given
            case "output_type":
                try:
                    adapter = None if value in (None, str) else TypeAdapter(value)
                    if adapter:
                        adapter.json_schema()
                except PydanticUserError:
                    raise refuse("is a type that fits in JSON, such as a pydantic model") from None
                self._output = adapter
        return value

    def _read_specs(self) -> None:
        """The commit loop runs none of the user's code, so it goes by what this last read."""
        models = self.model if isinstance(self.model, tuple) else (self.model,)
        self._specs = [each.spec for each in models] if any(map(_computes_spec, models)) else []

    def _definition(self) -> Definition:
        models = self.model if isinstance(self.model, tuple) else (self.model,)
        models = (HarnessModel(self.harness),) if self.harness else models
        specs = self._specs or [model.spec for model in models]
        known, offered = self._cached, (specs, self._toolkit.current(), secrets.current())
        if known is None or offered != self._offered:
            (first, *others), (tools, told, unlisted), _ = offered
            spec = AgentSpec(
                name=self.name,
                model=first,
                fallbacks=others,
                hooks=[*self._hooks],
                limits=[*self.harness.limits] if self.harness else [],
                instructions=mask(
                    well_formed("\n\n".join(filter(None, [self.instructions, told])))
                ),
                tools={tool.spec.name: _as_sent(tool.spec) for tool in tools},
                output_schema=self._output.json_schema() if self._output else None,
                **{limit: getattr(self, limit) for limit in _LIMITS},
            )
            by_name = {tool.spec.name: tool for tool in (*tools, *unlisted, *self._its_own)}
            known = self._cached = Definition(
                spec,
                models[0],
                by_name,
                self._output,
                None,
                models[1:],
                self._hooks,
                self._read_specs,
            )
            self._offered = offered
        return known

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        needs_approval: Policy = False,
    ) -> FunctionTool[..., Any]:
        """This agent as a tool for another. Each call runs in a child session of the caller's.

        The child's gates show on the caller's run, and its usage adds to that run's.
        """
        return Subagent(self, name, description, needs_approval)

    def run(
        self,
        prompt: Prompt,
        *,
        session: Session | str | None = None,
        request_id: str | None = None,
        fresh: bool = False,
    ) -> Run:
        """Send a prompt, and block until its run is done or needs a person.

        A cell that is run again gets the run that it already has, redone from the first step
        whose inputs have changed. Raises `RunFailed` if the run fails. In a tool or a workflow,
        the run is a child, and is waited for through its gates.

        Args:
            prompt: The user's message: text, or a list of text, images and data frames.
            session: The conversation to continue. By default the run gets one of its own.
            request_id: Names this run in the journal, so that asking twice gives the same one.
            fresh: Do it again, even if the journal has the answer.
        """
        return self.start(prompt, session=session, request_id=request_id, fresh=fresh)._settle()

    def start(
        self,
        prompt: Prompt,
        *,
        session: Session | str | None = None,
        request_id: str | None = None,
        fresh: bool = False,
    ) -> Run:
        """The same as `run()`, but returns as soon as the prompt is on disk."""
        return self._send(prompt, session, request_id, fresh)

    def _send(
        self,
        given: Prompt,
        session: Session | str | None,
        request_id: str | None,
        fresh: bool,
        *,
        magic: bool = False,
        rewinds: bool = False,
    ) -> Run:
        text, items = self._request(given)
        self._prepare()
        return self._launch(text, items, session, request_id, fresh, magic=magic, rewinds=rewinds)

    def _prepare(self) -> None:
        self._toolkit.prepare()
        self._read_specs()

    def _request(self, item: Any) -> tuple[str, list[dict[str, Json]]]:
        text, items = prompt_parts(item) if isinstance(item, list | tuple) else (item, [])
        return checked_prompt(text), items

    def map(
        self,
        prompts: Iterable[Prompt] | Mapping[Any, Prompt],
        *,
        name: str | None = None,
        concurrency: int = 8,
        cost_budget: float | None = None,
        on_change: OnChange | None = None,
        fresh: bool = False,
    ) -> Batch:
        """Send many prompts, each in a session of its own. Returns once they are on disk.

        An item is known by its content, so asking again runs only the new ones.

        Args:
            prompts: A list, a mapping or a Series.
            name: Batches of different names share no answers. The agent's name by default.
            concurrency: How many items are under way at once.
            cost_budget: In US dollars. No model call starts once the items have cost this much.
            on_change: What to do with items whose agent or inputs have changed: "rerun" them
                or "keep" them. By default they raise `AgentChanged`.
            fresh: Do the finished items again, even if the journal has their answers.
        """
        self._prepare()
        return self._map(prompts, name, concurrency, cost_budget, on_change, fresh)

    def __repr__(self) -> str:
        tools = ", ".join(t.spec.name if hasattr(t, "spec") else repr(t) for t in self.tools)
        brain = f"harness={self.harness!r}" if self.harness else f"model={self.model!r}"
        return f"Agent({self.name!r}, {brain}, tools=[{tools}])"
