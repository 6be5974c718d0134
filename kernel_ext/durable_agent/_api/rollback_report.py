"""What a rollback did about each effect."""

from .._core import rollback
from .._core.state import Run, SessionState
from .._runtime.engine import Engine
from .._runtime.plan_inputs import PlanInputsBuilder
from .step import Step


class RollbackReport:
    """Each list holds steps, the latest first, with those of the run's children."""

    def __init__(self, engine: Engine, state: SessionState, run: Run) -> None:
        here = PlanInputsBuilder(engine, state, run, None)
        entries = list(rollback.report(state, run, here))

        def steps(fate: rollback.Fate) -> list[Step]:
            return [Step(engine, each.state.id, each.step) for each in entries if each.fate == fate]

        self.undone = steps("undone")
        self.no_inverse = steps("no_inverse")
        self.may_have_run = steps("may_have_run")
        """Calls and undos that were interrupted."""
        self.failed = steps("failed")
        """Undos that failed or were denied."""
        self.inherited = steps("inherited")
        """Effects from before a fork, and children that another run made: those undo them."""
        self.pending = steps("pending")
        """Effects whose undo waits, as at a gate."""
        self._text = rollback.describe(state, run, here)

    @property
    def ok(self) -> bool:
        """Whether no effect of the run's own is left."""
        return not (self.no_inverse or self.may_have_run or self.failed or self.pending)

    def __repr__(self) -> str:
        return self._text
