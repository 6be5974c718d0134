"""Workers on one PostgreSQL, ours beside DBOS's, and where that server would stop."""

import contextlib
import json
import os
import selectors
import subprocess
import sys

from tests.support.postgres import Postgres, run_sql

from .bench import ROOT, Bench
from .fleet_trials import CONCURRENCY
from .results import Results, Row, against, figure, new_samples, ratios
from .sizes import Sizes
from .trial import PATIENCE

_SIZE = "SELECT pg_total_relation_size('log') + pg_total_relation_size('shared_values')"


def _turns_a_second(bench: Bench, subject: str, url: str, count: int, sizes: Sizes) -> float:
    python = sys.executable if subject == "ours" else bench.peers
    given = {"subject": subject, "url": url, "sessions": sizes.queued, "turns": sizes.short}
    bench.call(python, "fleet_trials", "submit", **given)
    command = [python, "-m", "benchmarks.fleet_trials", "work", json.dumps(given)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    times: list[float] = []
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as waiting:
        started = []
        for _ in range(count):
            started.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes)))
            stack.callback(started[-1].kill)
        for worker in started:
            worker.stdout.readline()
            waiting.register(worker.stdout, selectors.EVENT_READ)
        for worker in started:
            worker.stdin.write(b"go\n")
        while len(times) < 2 * sizes.queued:
            ready = [os.read(key.fd, 2**16) for key, _ in waiting.select(PATIENCE)]
            if not (ready and all(ready)):
                raise RuntimeError(f"A worker of {subject} has stopped.")
            times += map(float, b"".join(ready).split())
    rate = sizes.queued * sizes.short / (max(times) - min(times))
    print("work", subject, count, round(rate), file=sys.stderr, flush=True)
    return rate


def workers(bench: Bench, sizes: Sizes, results: Results) -> None:
    rates, limits = {count: new_samples() for count in sizes.workers}, new_samples()
    with contextlib.closing(Postgres()) as server:
        for number in range(sizes.rounds):
            for count, samples in rates.items():
                for subject in ["ours", "dbos"][:: -1 if number % 2 else 1]:
                    url = server.new_database()
                    samples[subject].append(_turns_a_second(bench, subject, url, count, sizes))
                    if subject == "ours" and count == sizes.workers[0]:
                        limits["bytes"].append(run_sql(url, _SIZE)[0][0])
                        given = {"url": url, "rounds": sizes.window}
                        found = bench.call(sys.executable, "fleet_trials", "limits", **given)
                        for name, value in found.items():
                            limits[name].append(value)
    for count, samples in rates.items():
        results.samples[f"{count} workers"] = samples
        who = "One worker" if count == 1 else f"{count} workers"
        measure = f"{who} on PostgreSQL, {sizes.queued} sessions of {sizes.short} turns"
        values, detail = (
            ratios(samples["ours"], samples["dbos"]),
            against(samples, "dbos", "a second"),
        )
        results.rows.append(Row(measure, values, "× as fast", ("≥", 2), detail))
    turns = sizes.queued * sizes.short
    for measure, values, unit in (
        ("A commit of one call's outcome and the next intent", limits["small_ms"], " ms"),
        (f"… of {CONCURRENCY} sessions at once", limits["large_ms"], " ms"),
        (
            "A turn on the server's disk, with indexes",
            [n / turns / 1000 for n in limits["bytes"]],
            " KB",
        ),
        (f"Opening the journal of those {figure(sizes.queued)} sessions", limits["open_ms"], " ms"),
    ):
        results.rows.append(Row(measure, values, unit))
