"""`ChildRun`: the `Run` that workflow code gets when it starts an agent or another workflow."""

from collections.abc import Generator
from copy import deepcopy
from typing import Any, NoReturn

from .._client import AgentSource, Client, RunRef, StepRequest, WorkflowInstance
from .._core import state as core
from .._core.data import Json, decode
from .._core.errors import InvalidInput, NotFinished, NotFound, RunFailed
from .._secrets.masking import mask_data
from .._tools.exact import Writer
from .._tools.exact_arrays import Unstorable
from .._tools.values import to_data
from .handles import Run, as_answer


class ChildRun(Run):
    """A run that a workflow started.

    Reading its state waits until the run has ended, so that every replay sees the same values.
    """

    def __init__(
        self, caller: WorkflowInstance, agent: AgentSource, text: str, **options: Json
    ) -> None:
        given = {"arguments": decode(text)} if agent.__kind__ == "workflow" else {"prompt": text}
        given |= {name: value for name, value in options.items() if value}
        self._caller, self._agent = caller, agent
        self._asked = caller.ask(
            StepRequest(agent.__kind__, agent.name, mask_data(to_data(given))), _checked, agent
        )

    @property
    def __ref__(self) -> RunRef:
        step = self._asked.ended()
        if not step.children:
            raise NotFound(f"Step {step.number} has a result, but no run was made for it.")
        return RunRef(self._client, *step.children[0], self._agent)

    @property
    def _client(self) -> Client:
        return Client(self._caller.engine)

    @property
    def status(self) -> core.RunStatus:
        status = self._asked.ended().status
        return status if status == "done" or status == "cancelled" else "failed"

    @property
    def reason(self) -> str | None:
        return self._asked.ended().error

    @property
    def output(self) -> Any:
        step = self._asked.result()
        if step.status != "done":
            raise NotFinished(f"The run has no answer: it is {step.status}. {step.error}")
        answer = self._caller.loading(lambda: as_answer(deepcopy(step.stored_output), self._agent))
        try:
            Writer().write(answer)
        except Unstorable as why:
            raise InvalidInput(f"The result of {step.name} cannot be used here: {why}.") from None
        return answer

    def wait(self, timeout: float | None = None) -> Run:
        if timeout is not None:
            raise InvalidInput("To limit a wait in a workflow, await it under asyncio.timeout().")
        self._asked.result()
        return self

    def __await__(self) -> Generator[Any, None, Run]:
        yield from self._asked.until_ended()
        return self.wait()

    def cancel(self) -> None:
        self._asked.drop()

    def _command(self, command: object) -> NoReturn:
        raise InvalidInput("A workflow can only wait for its children, or cancel them.")

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return f"<Run of {self._asked.call.name!r}, in a workflow>"


def _checked(step: core.Step) -> core.Step:
    if step.status not in ("done", "cancelled"):
        raise RunFailed(step.error)
    return step
