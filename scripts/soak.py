"""Kills a process that runs 20 sessions, again and again, and checks an outside record of effects.

    .venv/bin/python scripts/soak.py --kills 1000

Each life is a fork, killed at a random moment: while it opens the journal, recovers, makes calls,
commits, or checkpoints on closing. It needs a system with fork and SIGKILL.
"""

import json
import os
import random
import secrets
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click

from durable_agent import Agent, Context, Document, Journal, Run, tool
from durable_agent._client.verification import check
from durable_agent.testing import ScriptedModel, ToolCall

SESSIONS = 20
TURNS = 3
KILLS_A_JOURNAL = 50
LONGEST_LIFE = 0.9


class Case(Document):
    paid: list[str] = []


class Till(Document, scope="journal"):
    payments: int = 0


def record(*fields: object) -> None:
    """One write, which a kill cannot tear and the system keeps."""
    descriptor = os.open("record", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(fields).encode() + b"\n")
    os.close(descriptor)


def act(name: str, context: Context) -> str:
    record("call", name, context.idempotency_key)
    time.sleep(random.random() / 50)
    return context.idempotency_key


@tool(replay="safe")
def look(context: Context) -> str:
    return act("look", context)


@tool
def pay(turn: int, context: Context, case: Case, till: Till) -> str:
    case.paid.append(context.idempotency_key)
    till.payments += 1
    return act("pay", context)


@tool(needs_approval=False)
def send(turn: int, context: Context) -> str:
    return act("send", context)


def model(messages: list[dict[str, Any]]) -> Any:
    turn, reply = sum(m["role"] == "assistant" for m in messages), secrets.token_hex(8)
    record("request", messages[0]["content"], turn, reply)
    time.sleep(random.random() / 50)
    calls = [ToolCall("look"), ToolCall("pay", {"turn": turn}), ToolCall("send", {"turn": turn})]
    return [reply, *calls] if turn < TURNS else reply


def live(*, last: bool) -> None:
    """Rounds of sessions, for ever, or if this is the last life, to the end of this round."""
    while True:
        number = int(Path("round").stat().st_size)
        with Journal("soak.duckdb") as journal:
            agent = Agent("a", model=ScriptedModel(model), tools=[look, pay, send], journal=journal)
            names = [f"{number}-{index}" for index in range(SESSIONS)]
            drive([agent.start(name, session=name, request_id=name) for name in names])
        os.truncate("round", number + 1)
        if last:
            return


def drive(runs: list[Run]) -> None:
    seen: set[str] = set()
    while runs:
        done = [run for run in runs if run.status == "done"]
        for run in runs:
            if run.status == "paused":
                run.session.__ref__.resume()
            for step in run.pending:
                run.session.approve(step)
                record("approved", step.id)
            for step in run.steps:
                if step.id not in seen and step.ended_at:
                    seen.add(step.id)
                    record("seen", step.id, step.status, step.output)
        runs = [run for run in runs if run not in done]
        time.sleep(0.01)


def in_a_child(action: Any, lifetime: float | None = None, after_progress: bool = False) -> int:
    """The parent opens no journal, so that it has no threads to lose in a fork."""
    if (child := os.fork()) == 0:
        try:
            random.seed()
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if lifetime is not None:
        # Half of the lives are timed from their first record, so that a slow machine gets that far.
        size, deadline = Path("record").stat().st_size, time.monotonic() + 30
        while (
            after_progress and Path("record").stat().st_size == size and time.monotonic() < deadline
        ):
            time.sleep(0.002)
        time.sleep(lifetime)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def verify() -> None:
    found: dict[str, list[list[Any]]] = defaultdict(list)
    for line in Path("record").read_text().splitlines():
        kind, *fields = json.loads(line)
        found[kind].append(fields)
    calls = Counter(step for _, step in found["call"])
    replies = defaultdict(list)
    for session, turn, reply in found["request"]:
        replies[session, turn].append(reply)

    counts = Counter(dict.fromkeys(FAULTS, 0))
    with Journal("soak.duckdb") as journal:
        steps = {step.id: step for session in journal.sessions for step in session.steps}
        approvals = journal.sql(
            "SELECT stream || '.' || step FROM events WHERE type = 'gate.approved'"
        )
        lost = [
            s
            for s, *was in found["seen"]
            if s not in steps or [steps[s].status, steps[s].output] != was
        ]
        lost += {step for (step,) in found["approved"]} - {step for (step,) in approvals}
        lost += [step for step, n in calls.items() if step not in steps or steps[step].attempts < n]
        counts[LOST] = len(lost)
        counts[REPEATED] = sum(
            n > 1 and steps[s].name != "look" for s, n in calls.items() if s in steps
        )
        payments = 0
        for session in journal.sessions:
            paid = [s.id for s in session.steps if (s.name, s.status) == ("pay", "done")]
            payments += len(paid)
            counts[ASTRAY] += session.document(Case).paid != paid
            for turn, step in enumerate(s for s in session.steps if s.kind == "model"):
                # The stored reply must be that of the last request.
                sent = replies[session.name, turn]
                counts[RESENT] += sent[-1] != step.output["text"]
                counts["model calls cut off and sent again"] += len(sent) - 1
            counts["sessions"] += 1
        counts[ASTRAY] += journal.document(Till).payments != payments
        counts["steps"] = len(steps)
        counts["unsafe calls interrupted"] = sum(s.status == "interrupted" for s in steps.values())
        counts["safe calls run again"] = sum(n - 1 for n in calls.values()) - counts[REPEATED]
    checkup = check(Path("soak.duckdb").resolve())
    counts[UNSOUND] = len(checkup.problems) + bool(checkup.missing)
    Path("counts").write_text(json.dumps(counts))


FAULTS = LOST, REPEATED, RESENT, ASTRAY, UNSOUND = (
    "acknowledged events lost",
    "unsafe effects repeated",
    "model calls sent again after their outcome",
    "documents out of step",
    "problems that `check` found",
)


@click.command()
@click.option("--kills", default=1000)
@click.option("--seed", default=1, help="For the moments of the kills.")
def main(kills: int, seed: int) -> None:
    chance, totals = random.Random(seed), Counter[str]()
    while totals["kills"] < kills:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_DATA_HOME"] = folder
            Path("round").touch()
            Path("record").touch()
            for _ in range(min(KILLS_A_JOURNAL, kills - totals["kills"])):
                after_progress = totals["kills"] % 2 == 0
                lifetime = chance.random() ** (3 if after_progress else 1) * LONGEST_LIFE
                status = in_a_child(lambda: live(last=False), lifetime, after_progress)
                if status != -signal.SIGKILL:
                    sys.exit("A life ended by itself, with the error above.")
                totals["kills"] += 1
                totals["kills inside a checkpoint"] += any(Path().glob(".soak.duckdb.lock/copy*"))
            if in_a_child(lambda: live(last=True)) or in_a_child(verify):
                sys.exit("The journal could not be finished or read.")
            totals.update(json.loads(Path("counts").read_text()))
            os.chdir(Path(folder).parent)
    for name in sorted(totals, key=lambda name: name in FAULTS):
        print(f"{totals[name]:>7,}  {name}")
    sys.exit(any(totals[name] for name in FAULTS))


main()
