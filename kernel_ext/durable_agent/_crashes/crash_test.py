"""Finds the crash points in a clean run, tries each, and judges what comes of it."""

import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path

from .._api.agent import Agent
from .._api.run import Run
from .._core.audit import audit
from .._core.errors import InvalidInput, RunFailed
from .._runtime.lines import checked_prompt
from .._tools.values import explain
from .._views.picture import Panel
from .._views.saved import bounded
from .report import CrashPoint, CrashReport
from .trial import Moment, Replies, Trial


def crash_test(
    agent: Agent,
    prompt: str,
    *,
    setup: Callable[[], object] | None = None,
    check: Callable[[Run], object] | None = None,
    auto_approve: bool = False,
) -> CrashReport:
    """Run a prompt once cleanly, then again for each point at which its process could die.

    The agent's tools really run, many times over, so give them a fake world. Its journal is not
    used. A request that the model has answered once is not sent again.

    Args:
        agent: The agent to test.
        prompt: What to ask it.
        setup: Resets the fake world before each trial.
        check: Given the recovered run, asserts on it and on the world. Returning False fails too.
        auto_approve: Approve gated calls. One that may repeat an effect is denied.

    Returns:
        A report with `ok`, `points` and `failures`, which displays as a grid.
    """
    if not isinstance(agent, Agent):
        raise InvalidInput(f"crash_test takes an Agent, not {agent!r}.")
    for name, given in (("setup", setup), ("check", check)):
        if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
            raise InvalidInput(f"{name}= takes a plain function, not {given!r}.")
    text, definition = checked_prompt(prompt), agent._definition()
    replies: Replies = {}
    left_running: list[bool] = []

    def attempt(fatal: tuple[str, Moment] | None) -> tuple[Trial, CrashPoint]:
        if setup:
            setup()
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(definition, Path(folder, "crash-test.duckdb"), replies, fatal)
            with trial.run(text, auto_approve) as run:
                if run.status == "failed" and (fatal is None or trial.model_errors):
                    raise RunFailed(run.reason)
                left_running.append(trial.left_running)
                return trial, _judge(trial, run, fatal, check)

    first, clean = attempt(None)
    moments = first.moments if clean.ok else []
    points = [attempt((side, moment))[1] for moment in moments for side in ("before", "after")]
    notes = []
    if clean.status == "waiting" and not auto_approve:
        notes.append("The run stops at a gate. With auto_approve=True, the rest is tested too.")
    if clean.status == "paused":
        notes.append("The run pauses before its answer, as at max_turns, so the rest is untested.")
    if any(left_running):
        notes.append("A tool outlived its trial, and may have disturbed the next.")
    if check is None:
        notes.append("With no check=, a tool that is wrongly marked safe cannot be caught.")
    if missed := sum(not point.reached for point in points):
        notes.append(f"{missed} points were not reached: the run does not always go the same way.")
    return CrashReport(clean, points, notes)


def _judge(
    trial: Trial, run: Run, fatal: tuple[str, Moment] | None, check: Callable[[Run], object] | None
) -> CrashPoint:
    ledger, status = run._engine.ledger, run.status
    # The journal is the trial's own, so any other session is a subagent's.
    sessions = run._read(lambda *_: list(ledger.catalog.sessions))
    steps = run._read(lambda *_: [step for s in sessions for step in ledger.line(s).steps])
    problems = run._read(lambda *_: [text for s in sessions for text in audit(ledger.history(s))])
    problems += [
        f"{step.name} was called {trial.calls[step.id]} times for {len(step.attempts)} intents."
        for step in steps
        if trial.calls[step.id] > len(step.attempts)
    ]
    if status == "failed":
        problems.append(f"The run failed: {run.reason}")
    cut_off = [s for s in steps if any(a.failure and a.failure.cut_off for a in s.attempts)]
    repeated = list(dict.fromkeys(s.name for s in cut_off if trial.calls[s.id] > 1))
    panel, rows = Panel.of(run).draw()
    picture = bounded({"panels": [panel], "rows": rows, "specs": []})
    if complaint := _complaint(check, run):
        problems.append(complaint)
        problems += [
            f'{name} is marked replay="safe", and ran twice. If that did the harm, drop the mark, '
            "or make it use context.idempotency_key."
            for name in repeated
        ]
        lost = [step.name for step in steps if step.status == "interrupted"]
        if lost and not repeated:
            problems.append(
                f"{lost[0]} is unsafe, so it was not run again: it ran once or not at all, and the "
                "model was told so. The agent or the check must allow for both."
            )
    side, moment = fatal or ("", Moment("", (), ""))
    reached = trial.died or fatal is None
    problem = " ".join(problems) or None
    return CrashPoint(side, moment.kind, moment.what, status, problem, repeated, reached, picture)


def _complaint(check: Callable[[Run], object] | None, run: Run) -> str | None:
    try:
        verdict = check(run) if check else None
        if inspect.iscoroutine(verdict):
            verdict.close()
            return "The check returned a coroutine, which was not run. Make it a plain function."
        passed = verdict is None or bool(verdict)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.fail() raises no Exception
        return f"The check raised {explain(error).rstrip('.')}."
    return None if passed else f"The check returned {verdict!r}."
