"""Checks that the runtime's guarantees hold on a store, despite crashes and failed commits."""

import contextlib
import itertools
import json
from collections.abc import Callable, Sequence

from ..._api.handles import Run
from ..._core.errors import JournalBusy, JournalError
from ..._storage.rows import Row
from .store_rig import Bench, Receipts, prompt, require, same


def _statuses(run: Run) -> list[tuple[str, int]]:
    return [(step.status, step.attempts) for step in run.steps if step.kind == "tool"]


def intent_first(bench: Bench) -> None:
    bench.process().die_in("send a", prompt("send a"))
    found = bench.process().journal.sql("SELECT status, attempts FROM steps WHERE name = 'send'")
    same("A call that had begun when its process died", [*found], [("running", 1)])


def finished_stays_finished(bench: Bench) -> None:
    first, text = bench.process(), prompt("send a, look b")
    bench.hold("look b")
    run = first.start(text)
    bench.until(lambda: _statuses(run)[:1] == [("done", 1)], "the first call to end")
    bench.until(lambda: "look b" in bench.effects, "the second call to begin")
    first.die()
    bench.hold("look b").set()
    same("The calls", _statuses(bench.process().run(text)), [("done", 1), ("done", 2)])
    same("The effects", sorted(bench.effects), ["look b", "look b", "send a"])


def repeats_are_declared(bench: Bench) -> None:
    text = prompt("look a", "send b")
    bench.process().die_in("look a", text)
    bench.process().die_in("send b", text)
    same("The calls", _statuses(bench.process().run(text)), [("done", 2), ("interrupted", 1)])
    same("The effects", bench.effects, ["look a", "look a", "send b"])


def approval_is_durable_and_exact(bench: Bench) -> None:
    first = bench.process()
    run = first.run(prompt("pay a, pay b"))
    codes = [step.code for step in run.pending]
    run.pause()
    run.session.approve(codes[0], {"item": "c"})
    first.die()
    run = bench.process().journal.session("first").resume()
    bench.until(lambda: _statuses(run)[0] == ("done", 1), "the approved call")
    same("The gates that are left", [step.code for step in run.pending], codes[1:])
    same("The effects", bench.effects, ["pay c"])


def state_agrees_with_history(bench: Bench) -> None:
    text = prompt("send a", "send b")
    bench.process().die_in("send b", text)
    same("The document", bench.process().run(text).session.document(Receipts).items, ["a"])


def one_request_one_run(bench: Bench) -> None:
    first = bench.process()
    run = first.run(prompt("send a"))
    first.die()
    require(bench.process().run(prompt("send a")) == run, "A repeated request got a new run.")
    same("The effects", bench.effects, ["send a"])


def no_effect_is_repeated_silently(bench: Bench) -> None:
    first = bench.process()
    first.run(prompt("send a"))
    first.die()
    run = bench.process().journal.session("first").fork(2).resume()
    same("A fork that comes to its parent's unsafe call", run.status, "waiting")
    same("The effects", bench.effects, ["send a"])


def missing_code_waits(bench: Bench) -> None:
    text = prompt("look a")
    bench.process().die_in("look a", text)
    second = bench.process()
    tools, second.agent.tools = second.agent.tools, ()
    same("A run whose tool is not defined", second.run(text).status, "waiting")
    second.agent.tools = tools
    same("The run, once it is", second.start(text).wait().status, "done")


def no_crash_loop(bench: Bench) -> None:
    text = prompt("look a")
    for _ in range(3):
        bench.process().die_in("look a", text)
    same("A run that has died three times in one tool", bench.process().run(text).status, "paused")


def looking_runs_nothing(bench: Bench) -> None:
    bench.process().die_in("look a", prompt("look a"))
    journal = bench.process().journal
    before = journal.sql("SELECT stream, seq FROM events")
    repr([(session.runs, session.steps, session.messages) for session in journal.sessions])
    same("The events", journal.sql("SELECT stream, seq FROM events"), before)
    same("The effects", bench.effects, ["look a"])


def call_in_flight_is_left_alone(bench: Bench) -> None:
    """A second process must either be locked out or know that the first process is alive."""
    hold, text = bench.hold("send a"), prompt("send a")
    run = bench.process().start(text)
    bench.until(lambda: bench.effects, "the call to begin")
    second = bench.process()
    with contextlib.suppress(JournalBusy):
        second.open_at_once()
        same("What a second process makes of it", _statuses(second.start(text)), [("running", 1)])
    hold.set()
    same("The call", _statuses(run.wait()), [("done", 1)])
    same("The effects", bench.effects, ["send a"])


def _nth_commit(n: int) -> Callable[[Sequence[Row]], bool]:
    """Match the nth commit with an intent or an outcome. Timing does not affect their count."""
    seen = itertools.count(1)
    kinds = ("step.started", "step.ended")
    return lambda rows: any(row.type in kinds for row in rows) and next(seen) >= n


def _require_sound(bench: Bench, run: Run, item: str, when: str) -> None:
    [(status, attempts)], made = _statuses(run), bench.effects.count(f"send {item}")
    same(f"{when}, the run", run.status, "done")
    require(
        attempts == 1 and (status, made) in [("done", 1), ("interrupted", 0), ("interrupted", 1)],
        f"{when}, an unsafe call is {status}, with {attempts} intents and {made} effects.",
    )
    expected = [item] if status == "done" else []
    same(f"{when}, the document", run.session.document(Receipts).items, expected)


def death_at_any_commit(bench: Bench) -> None:
    process = bench.process()
    for n, side in itertools.product(range(1, 5), ("before", "after")):
        item = f"{side}-{n}"
        text = prompt(f"send {item}")
        process.trip(_nth_commit(n), stored=side == "after", fatal=True)
        with contextlib.suppress(JournalError):
            process.start(text, item)
        bench.until(process.tripped.is_set, f"commit {n} of a run")
        process.die()
        process = bench.process()
        _require_sound(bench, process.run(text, item), item, f"With a death {side} commit {n}")


def _commit_raises(bench: Bench, *, stored: bool) -> None:
    def has(kind: str) -> Callable[[Sequence[Row]], bool]:
        return lambda rows: any(r.type == kind and json.loads(r.data)["step"] == 3 for r in rows)

    for item, kind in (("intent", "step.started"), ("outcome", "step.ended")):
        process = bench.process()
        process.trip(has(kind), stored=stored, fatal=False)
        run = process.start(prompt(f"send {item}"), item)
        bench.until(process.tripped.is_set, f"the commit of an {item}")
        process.engine.loop.call(lambda: None)  # a write ends the back-off
        _require_sound(bench, run.wait(), item, f"When the commit of an {item} has raised")
        # If the intent was stored despite the error, recovery cannot know that the call never
        # began.
        expected = "interrupted" if stored and item == "intent" else "done"
        same(f"The call whose {item} raised", run.steps[2].status, expected)
        process.leave()
        [again] = bench.process().journal.session(item).runs
        same("The same call, read again", _statuses(again), [(expected, 1)])


def commit_raises_before_it_is_stored(bench: Bench) -> None:
    _commit_raises(bench, stored=False)


def commit_raises_after_it_is_stored(bench: Bench) -> None:
    _commit_raises(bench, stored=True)


CHECKS = [
    intent_first,
    finished_stays_finished,
    repeats_are_declared,
    approval_is_durable_and_exact,
    state_agrees_with_history,
    one_request_one_run,
    no_effect_is_repeated_silently,
    missing_code_waits,
    no_crash_loop,
    looking_runs_nothing,
    call_in_flight_is_left_alone,
    death_at_any_commit,
    commit_raises_before_it_is_stored,
    commit_raises_after_it_is_stored,
]
