"""`RollbackReport`: the result of `Run.rollback()`."""

from .._core import rollback
from .._core.state import Run, SessionState
from .._runtime.engine import Engine
from .._runtime.plan_inputs import PlanInputsBuilder
from .step import Step


class RollbackReport:
    """What a rollback did about each effect of a run and of its child runs.

    `undone`, `no_inverse`, `may_have_run`, `failed`, `inherited` and `pending` are lists of steps,
    latest first.
    """

    def __init__(self, engine: Engine, state: SessionState, run: Run) -> None:
        plan_inputs = PlanInputsBuilder(engine, state, run, None)
        entries = list(rollback.report(state, run, plan_inputs))

        def steps(fate: rollback.Fate) -> list[Step]:
            return [Step(engine, each.state.id, each.step) for each in entries if each.fate == fate]

        self.undone = steps("undone")
        self.no_inverse = steps("no_inverse")
        """Calls that had an effect and have no `undo`."""
        self.may_have_run = steps("may_have_run")
        """Calls and undos that were interrupted."""
        self.failed = steps("failed")
        """Undos that failed or were denied."""
        self.inherited = steps("inherited")
        """Effects from before a fork, and child runs that another run started.

        Only a rollback of the run that made them undoes them.
        """
        self.pending = steps("pending")
        """Effects whose undo is still waiting, for example for approval."""
        self._text = rollback.describe(state, run, plan_inputs)

    @property
    def ok(self) -> bool:
        """Whether all effects of the run were undone, apart from the `inherited` ones."""
        return not (self.no_inverse or self.may_have_run or self.failed or self.pending)

    def __repr__(self) -> str:
        return self._text
