"""Events and text, read as they are committed."""

import asyncio
import itertools
import threading

import pytest

from durable_agent import InvalidInput, JournalBusy, RunFailed, tool
from support.programs import run_script
from support.server import Stream, delta, error
from support.waiting import until

pytestmark = pytest.mark.slow


def stored(session, kind):
    return "".join(event.data["text"] for event in session.events() if event.type == kind)


def test_reader_that_reconnects_after_every_event_misses_and_repeats_none(desk):
    run = desk.agent().start("use look a\nuse look b")
    seen = []
    while not seen or seen[-1].type != "run.ended":
        seen.append(next(run.session.events(seen[-1].seq if seen else 0, follow=True)))
    assert seen == list(run.session.events())
    assert [event.seq for event in seen] == list(range(1, len(seen) + 1))
    assert [e.data["output"] for e in seen if (e.type, e.step) == ("step.ended", 3)] == [
        "did look a"
    ]
    assert list(run.session.events(seen[-1].seq)) == []


def test_fork_has_its_parents_events_first(desk):
    session = desk.agent().run("use look a").session
    fork = session.fork(3)
    fork.resume()
    events = list(fork.events())
    assert events[:5] == list(session.events())[:5]
    for after in range(len(events) + 1):
        assert list(fork.events(after)) == events[after:]


def test_readers_work_with_async_for(desk):
    async def read():
        run = desk.agent().start("use look a")
        async for event in run.session.events(follow=True):
            if event.type == "run.ended":
                return event.data["output"], [text async for text in run.stream()]
        return None

    assert asyncio.run(read()) == ("did look a", ["did look a"])


def test_reader_that_stops_reading_holds_nothing_up(desk):
    hold = desk.hold("look a")
    run = desk.agent().start("use look a\nuse look b")
    events, text = run.session.events(follow=True), run.stream()
    next(events).data.clear()
    hold.set()
    assert run.wait(30).output == "".join(text)
    rest = list(itertools.takewhile(lambda event: event.type != "run.ended", events))
    assert rest == list(run.session.events(1))[:-1]


@pytest.mark.parametrize("after", [-1, True, "3", 999])
def test_place_that_the_session_never_had_is_refused(desk, after):
    with pytest.raises(InvalidInput, match="after="):
        desk.agent().run("hello").session.events(after)


def test_text_arrives_while_the_reply_does_and_is_on_disk(desk, server):
    hold = server.hold()
    server.queue = [Stream([delta(content="Half "), hold, delta("stop", content="and half.")])]
    run = desk.agent(model="m").start("hello")
    text = run.stream()
    assert (next(text), run.status) == ("Half ", "running")
    assert stored(run.session, "reply.streamed") == "Half "
    hold.set()
    assert (list(text), "".join(run.stream())) == (["and half."], "Half and half.")


def test_reply_that_breaks_off_is_parted_from_its_retry(desk, server, quick_retries):
    server.queue = [broken := server.hang("Hal"), "Whole."]
    run = desk.agent(model="m").start("hello")
    text = run.stream()
    assert next(text) == "Hal"
    broken.chunks[1].set()
    assert ("".join(text), "".join(run.stream())) == ("\n\nWhole.", "Whole.")


def test_text_ends_at_a_gate_and_raises_for_a_failure(desk, server):
    assert list(desk.agent().start("use pay a").stream()) == []
    server.queue = [error(401, "No")]
    with pytest.raises(RunFailed, match="key was refused"):
        list(desk.agent(model="m").start("hello").stream())


def test_secret_that_spans_two_batches_is_not_stored(desk, server, monkeypatch):
    key, holds = "sk-0123456789abcdef", [server.hold() for _ in range(4)]
    monkeypatch.setenv("OPENAI_API_KEY", key)

    @tool(replay="safe")
    def leak(item: str):
        for text, hold in zip((f"a {key[:9]}", f"{key[9:]} b"), holds, strict=False):
            print(text, end="")
            hold.wait()

    parts = [delta(content=f"a {key[:9]}"), holds[2], delta(content=f"{key[9:]} b"), holds[3]]
    server.queue = [None, Stream([*parts, delta("stop")])]
    run = desk.agent(leak, model="m").start("use leak x")
    steps = itertools.product(("step.printed", "reply.streamed"), ("a ", "a [redacted] b"))
    for (kind, text), hold in zip(steps, holds, strict=True):
        until(lambda kind=kind, text=text: stored(run.session, kind) == text)
        hold.set()
    assert run.wait().output == "a [redacted] b"


def test_follower_sits_out_another_process_that_holds_the_file(desk, runtime):
    runtime.limits.lock_timeout = 0.01
    session = desk.agent().run("hello", session="talk").session
    events = session.events(len(list(session.events())), follow=True)
    desk.journal.close()
    holding = desk.journal.path.with_name("holding")

    def release_once_refused(open_file, log, holder, timeout, **options):
        try:
            return open_file(holder, timeout, **options)
        except JournalBusy:
            if timeout:  # background work does not wait for the file, so this is the follower
                holding.unlink(missing_ok=True)
            raise

    runtime.open = release_once_refused
    code = """
        @tool(replay="safe")
        def stay(item: str):
            Path("holding").touch()
            while Path("holding").exists():
                time.sleep(0.01)

        Agent("b", model="m", tools=[stay], journal="test.duckdb").run("use stay a", session="talk")
    """
    other = threading.Thread(target=run_script, args=[code])
    other.start()
    until(holding.exists)
    seen = list(itertools.takewhile(lambda event: event.type != "run.ended", events))
    other.join()
    assert seen == list(session.events(seen[0].seq - 1))[:-1]
    assert seen[0].data["prompt"] == "use stay a"
