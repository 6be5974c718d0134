"""These events give this state."""

import pytest

from durable_agent._core import events as e
from durable_agent._core.error_codes import code_in_stored_text
from durable_agent._core.transcript import result_for_model
from durable_agent._core.usage import Usage
from durable_agent._features.documents.documents import SessionDocuments
from support.histories import NOW, REQUESTED, calling, done, started, state_of

pytestmark = pytest.mark.quick

GATE, APPROVAL, INTENT = e.GateOpened(step=3, reason=""), e.GateApproved(step=3), started(3, "pay")
FORK = e.SessionCreated(name="fork", cause="fork", family="s", parent="s")
FAILED = e.RunEnded(run="r", status="failed", resumable=True)


@pytest.mark.parametrize(
    ("events", "step", "run"),
    [
        ([], "planned", "running"),
        ([GATE], "waiting", "waiting"),
        ([GATE, APPROVAL], "planned", "running"),
        ([GATE, APPROVAL, GATE], "waiting", "waiting"),
        ([INTENT], "running", "running"),
        ([INTENT, e.AttemptFailed(step=3, error="", retry_at=NOW)], "planned", "running"),
        ([INTENT, e.AttemptFailed(step=3, error=""), FAILED], "failed", "failed"),
        ([INTENT, done(3), FAILED, e.RunResumed(run="r")], "done", "running"),
        ([GATE, e.RunPaused(run="r", cause="user", reason="")], "waiting", "paused"),
    ],
)
def test_statuses(events, step, run):
    state = state_of([*calling("pay"), *events])
    assert (state.step(3).status, state.runs["r"].status) == (step, run)


def test_guarantee_6_a_second_request_queues_behind_the_first():
    second = e.RunRequested(
        run="r2", request="r2", agent="support", prompt="Next.", digest="", origin=e.Origin()
    )
    history = [*calling("look"), second]
    assert (state_of(history).head.id, state_of(history).runs["r2"].status) == ("r", "queued")
    assert state_of([*history, FAILED]).head.id == "r"
    assert state_of([*history, e.RunEnded(run="r", status="done")]).head.id == "r2"
    assert state_of(REQUESTED).head.status == "queued"


def test_guarantee_5_a_document_is_the_fold_of_its_steps_changes():
    def change(step, **operation):
        return e.DocumentChanged(name="Case", version=1, step=step, patch=[operation])

    first = [started(3, "send"), change(3, op="replace", path="", value={"paid": []}), done(3)]
    second = [started(4, "send"), change(4, op="add", path="/paid/0", value="a"), done(4)]
    state = state_of([*calling("send", "send"), *first, *second])
    values = [
        SessionDocuments.of(state).logs["Case"].as_of(state.step(n).ended_seq).value for n in (3, 4)
    ]
    assert values == [{"paid": []}, {"paid": ["a"]}]


def test_fork_keeps_what_had_ended_and_no_approval_intent_or_spending():
    spent = e.StepEnded(step=4, status="done", usage=Usage(input_tokens=9))
    allow = e.ToolAllowed(tool="pay", allowed=True)
    parent = [*calling("pay", "look"), GATE, APPROVAL, INTENT, started(4, "look"), spent, allow]
    state = state_of([*parent, FORK])
    assert [(s.id, s.status, s.approved, len(s.attempts)) for s in state.steps[2:]] == [
        ("fork.3", "planned", False, 0),
        ("s.4", "done", False, 1),
    ]
    assert (state_of(parent).usage.tokens, state.usage.tokens, state.allowed) == (9, 0, {})


EXPIRED = "Nobody approved it before its deadline."


@pytest.mark.parametrize(
    ("outcome", "text"),
    [
        ({"status": "done", "output": {"n": 1}}, '{"n":1}'),
        ({"status": "failed", "error": "Oops."}, "Error: Oops."),
        ({"status": "cancelled", "error": "Stopped."}, "Cancelled: Stopped."),
        ({"status": "denied"}, "Denied: a person refused this call, so it did not run."),
        ({"status": "denied", "error": EXPIRED}, f"Denied: {EXPIRED} It did not run."),
        (
            {"status": "denied", "error": "Late.", "code": "approval_expired"},
            "Denied: Late. It did not run.",
        ),
        (
            {"status": "interrupted", "error": "Died."},
            "Interrupted: Died. Check before you call it again.",
        ),
    ],
)
def test_text_that_a_model_gets_is_frozen_because_stored_requests_hash_it(outcome, text):
    gate = e.GateOpened(step=3, reason="", deadline=NOW)
    state = state_of([*calling("pay"), gate, e.StepEnded(step=3, **outcome)])
    assert result_for_model(state.step(3)) == text


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (EXPIRED, "approval_expired"),
        ("The call timed out after 2 s.", "timed_out"),
        ("The workflow raised KeyError: 7", "workflow_raised"),
        ("The model's answer still did not fit output_type after 3 corrections:", "invalid_output"),
        ("ValueError: The call timed out", None),
        (None, None),
    ],
)
def test_errors_that_an_earlier_release_stored_get_their_codes(text, code):
    assert code_in_stored_text(text) == code
