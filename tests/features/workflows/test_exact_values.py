"""A workflow gets exactly what its task returned, or the call fails and says why."""

import json
import signal
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import SecretStr

from durable_agent import DurableAgentError, RunFailed, task, wait_for, workflow
from support.paths import TESTS
from support.programs import run_script
from support.random_values import describe

ROUND_TRIP = """
    import json, pickle, sys
    sys.path.insert(0, {tests!r})
    from durable_agent import DurableAgentError, task, workflow
    from support.random_values import describe, some_values

    @task(depends_on=lambda: None)
    def make(number: int):
        value = values[number]
        with open("made", "a") as file:
            print(json.dumps(describe(value)), file=file)
        return value

    @workflow
    def collect(count: int):
        got = []
        for number in range(count):
            try:
                got.append(describe(make(number)))
            except DurableAgentError as refusal:
                got.append(f"refused: {{refusal}}")
        Path("got").write_text(json.dumps(got))
        look("a")

    if not Path("values").exists():
        Path("values").write_bytes(pickle.dumps(some_values({count})))
    values = pickle.loads(Path("values").read_bytes())
    collect.run({count})
"""


@pytest.mark.slow
def test_random_values_come_through_a_task_and_a_kill_unchanged_or_are_refused(world):
    count = 300
    source = ROUND_TRIP.format(tests=str(TESTS), count=count)
    world.die_in("look a")
    run_script(source, -signal.SIGKILL)
    first = Path("got").rename("first").read_text()
    Path("die look a").unlink()
    run_script(source)
    replayed = Path("got").read_text()
    made = [json.loads(line) for line in Path("made").read_text().splitlines()]
    assert (len(made), replayed) == (count, first)

    differing = [pair for pair in zip(made, json.loads(first), strict=True) if pair[0] != pair[1]]
    assert [pair for pair in differing if not pair[1].startswith("refused")] == []
    refusable = ("builtin_function", "Shouting", "SecretStr", "ellipsis", "frozenset")
    assert [pair for pair in differing if not any(name in pair[0] for name in refusable)] == []
    assert 0 < len(differing) < count / 4


FRAME = pd.DataFrame({"n": [1, 2], "on": pd.to_datetime(["2026-01-01", None])}, index=["a", "b"])
EXACT = [
    (b"\xff\x00", bytes),
    ({1042: 9.5}, dict[int, float]),
    ({1042: 9.5}, dict),
    (float("nan"), float),
    (7, float),
    ("7", int),
    ((1, [2]), list),
    (Decimal("1.10"), Decimal),
    (FRAME, pd.DataFrame),
    (pd.DataFrame({"n": range(50_000)}), pd.DataFrame),
    (np.arange(6, dtype="int16").reshape(2, 3), np.ndarray),
    (pl.DataFrame({"n": [1, None]}), pl.DataFrame),
    ({"$python": 1, "$value": 2}, dict),
]


def returning(value, hint):
    def make():
        calls.append(1)
        return value

    calls = []
    if hint:
        make.__annotations__["return"] = hint
    return task(make, depends_on=lambda: None), calls


@pytest.mark.parametrize("is_hinted", [True, False])
@pytest.mark.parametrize(("value", "hint"), EXACT, ids=lambda each: type(each).__name__)
def test_value_is_the_same_at_a_replay_with_or_without_a_hint(
    crash, journal, value, hint, is_hinted
):
    make, calls = returning(value, is_hinted and hint)
    seen = []

    @workflow
    def errand():
        seen.append(describe(make()))
        wait_for("go")

    errand.run(session="s")
    crash()
    journal.session("s").signal("go")
    assert journal.session("s").resume().status == "done"
    assert (len(calls), {*seen}, len(seen) > 1) == (1, {describe(value)}, True)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (SecretStr("hunter2"), "SecretStr"),
        ("Use sk-proj-a1B2c3D4e5F6g7H8i9J0.", "key or a password"),
        (b"postgresql://app:hunter2@db/shop", "key or a password"),
        (pd.DataFrame({"url": ["postgresql://app:hunter2@db/shop"]}), "key or a password"),
        ({"a", "b"}, "order differs"),
        ([0] * 2_000_001, "more than 2,000,000 values"),
        (iter([1]), "list_iterator"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_value_that_cannot_be_stored_fails_the_call_and_never_reaches_the_workflow(value, why):
    make, calls = returning(value, None)
    seen = []

    @workflow
    def errand():
        seen.append(make())

    with pytest.raises(RunFailed, match=why) as caught:
        errand.run()
    assert (len(calls), seen, "hunter2" in str(caught.value)) == (1, [], False)


def test_frames_go_from_task_to_task_and_out_of_a_workflow():
    @task
    def double(frame: pd.DataFrame):
        return frame.assign(n=frame["n"] * 2)

    @workflow
    def errand():
        return double(double(FRAME))

    pd.testing.assert_frame_equal(errand.run().output, FRAME.assign(n=[4, 8]))


def test_secret_in_an_argument_is_refused_and_not_masked(did):
    @workflow
    def errand():
        did.send("postgresql://app:hunter2@db/shop")

    with pytest.raises(DurableAgentError, match="key or a password"):
        errand.run()
    assert did == []
