"""Steering, subagents, summaries, resets, allowances, deadlines and budgets, under SIGKILL."""

import pytest

from durable_agent import Agent, tool
from durable_agent.testing import ScriptedModel, ToolCall, crash_test
from support.programs import run_script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Each life is a fork. It dies just before a commit, when the most has been done and not stored.
DRIVER = """
    import itertools, shutil, signal, traceback
    from durable_agent._client.verification import check
    from durable_agent._storage.duckdb.file_log import FileLog
    from durable_agent.testing import ScriptedModel, ToolCall

    def script(messages):
        last = messages[-1]
        if last["role"] == "tool" or messages[0]["role"] == "system":
            return "Fine."
        name, text = last["content"].split(" ", 1)
        return ToolCall(name, {"prompt" if name == "helper" else "item": text})

    @tool
    def buy(item: str):
        with open("work/bought", "a") as file:
            file.write(item)

    def story(journal):
        options = {"model": ScriptedModel(script), "journal": journal}
        helper = Agent("helper", tools=[buy], **options)
        boss = Agent("boss", tools=[buy, helper.as_tool()], **options)
        first = boss.run("buy a", session="talk", request_id="1")
        session = first.session
        session.steer("helper buy b", request_id="steer")
        if first.status != "done":
            session.allow(buy)
        first.wait()
        session.revoke(buy)
        if len(session.runs) == 1:
            session.compact(request_id="compact")
        session.reset("Afresh.", request_id="reset")
        second = boss.run("buy c", session="talk", request_id="2")
        if second.status != "done":
            session.approve_all()
        second.wait()
        boss.approval_timeout, boss.token_budget = 0.01, 1
        third = boss.start("buy d", session="talk", request_id="3")
        while third.status not in ("paused", "done"):
            time.sleep(0.005)
        boss.token_budget = None
        third.wait()

        steps = [step for step in session.steps if step.status != "cancelled"]
        kinds = " ".join(step.kind for step in steps if step.kind != "model")
        assert kinds == "prompt tool steer tool summary reset prompt tool prompt tool", kinds
        assert (len(journal.sessions), steps[-2].status) == (2, "denied")
        buys = [s for each in journal.sessions for s in each.steps if s.name == "buy"]
        made = [s.input["item"] for s in buys if s.status in ("done", "interrupted")]
        assert sorted(made) == sorted(Path("work/bought").read_text()) == list("abc")
        seqs = [event.seq for event in session.events()]
        assert seqs == [*range(1, len(seqs) + 1)]
        in_sql = journal.sql("SELECT kind, status, attempts FROM steps WHERE session = 'talk'")
        assert in_sql == [(step.kind, step.status, step.attempts) for step in session.steps]

    def life(fuse=0):
        if (child := os.fork()) == 0:
            append, commits = FileLog.append, itertools.count(1)
            def fatal(log, rows):
                if next(commits) == fuse:
                    os.kill(os.getpid(), signal.SIGKILL)
                append(log, rows)
            FileLog.append = fatal
            signal.alarm(60)
            try:
                story(Journal("work/j.duckdb"))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    for fuse in itertools.count(1):
        shutil.rmtree("work", ignore_errors=True)
        os.mkdir("work")
        if (status := life(fuse)) == 0:
            break
        assert (status, life()) == (-9, 0), fuse
    assert check(Path("work/j.duckdb")).problems == []
    print(fuse - 1)
"""


def test_story_ends_alike_whichever_commit_is_lost():
    [kills] = run_script(DRIVER)
    assert int(kills) > 20


def test_crash_test_finds_a_subagents_tool_that_is_wrongly_marked_safe():
    sent = []

    @tool(replay="safe")
    def send():
        sent.append("mail")

    clerk = Agent("clerk", model=ScriptedModel([ToolCall("send"), "Sent."]), tools=[send])
    script = [ToolCall("clerk", {"prompt": "Go."}), "Done."]
    boss = Agent("boss", model=ScriptedModel(script), tools=[clerk.as_tool()])
    report = crash_test(boss, "Go.", setup=sent.clear, check=lambda run: len(sent) == 1)
    assert {point.status for point in report.points} == {"done"}
    assert report.failures
    assert all('send is marked replay="safe"' in point.problem for point in report.failures)
