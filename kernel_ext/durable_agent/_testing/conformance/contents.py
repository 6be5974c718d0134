"""Checks that a process reads exactly what another process wrote, through every way of reading."""

import json

from ..._api.journal import Journal
from .store_rig import Bench, Receipts, Stock, prompt, require, same

_TEXT = "a\0b \\u0000 😀 שלום عالم e\u0301 \u2028\r\n'\"%s$1\ufffd."
_DATA = {"z": _TEXT, "a": [10**200, -(2**63) - 1, 1.0, 1e-7, None], "": {"b": 1, "a": 2}}
_NAMES = ["a'; DROP TABLE events; --", "../x", "%_\\", "Übung 😀", "case", "CASE"]


def _all_steps(journal: Journal) -> list[object]:
    return [
        (session.name, s.number, s.kind, s.name, s.status, s.input, s.output, s.attempts)
        for session in sorted(journal.sessions, key=lambda session: session.name)
        for s in session.steps
    ]


def values_round_trip(bench: Bench) -> None:
    first = bench.process()
    first.run(_TEXT, "text")
    first.run(prompt([("send", _DATA)]), "data")
    first.leave()
    journal = bench.process().journal
    same("A prompt, repeated by the model", journal.session("text").runs[0].output, _TEXT)
    session = journal.session("data")
    [(in_sql,)] = journal.sql("SELECT output FROM steps WHERE name = 'send'")
    for where, found in {
        "A call's arguments": session.steps[2].input["item"],
        "A result": session.steps[2].output,
        "A document": session.document(Receipts).items[0],
        "A result in SQL": json.loads(in_sql),
    }.items():
        same(where, json.dumps(found), json.dumps(_DATA))  # as text, so that order counts


def large_values_round_trip(bench: Bench) -> None:
    """The second copy of the value is stored as a hash that refers to the first."""
    large = " ".join(f"{n}é" for n in range(150_000))
    for name in ("first", "second"):
        process = bench.process()
        process.run(large, name)
        process.leave()
    for session in bench.process().journal.sessions:
        require(session.runs[0].output == large, f"A text of {len(large):,} characters changed.")


def any_name_is_just_a_name(bench: Bench) -> None:
    first = bench.process()
    for name in _NAMES:
        first.run(f"to {name}", name)
    first.leave()
    journal = bench.process().journal
    same("The sessions", [session.name for session in journal.sessions], _NAMES)
    for name in _NAMES:
        found = journal.sql("SELECT prompt FROM runs WHERE session = ?", [name])
        same(f"The prompts of {name!r}", [*found], [(f"to {name}",)])


def commits_keep_their_order(bench: Bench) -> None:
    """Sessions that run concurrently share commits."""
    first = bench.process()
    runs = [first.start(prompt("look a, look b", f"send {n}"), f"s{n}") for n in range(6)]
    written = [[(e.seq, e.type, e.data) for e in run.wait().session.events()] for run in runs]
    first.leave()
    for session, expected in zip(bench.process().journal.sessions, written, strict=True):
        found = [(event.seq, event.type, event.data) for event in session.events()]
        same(f"The events of {session.name!r}", found, expected)


def openers_see_each_others_writes(bench: Bench) -> None:
    first, second = bench.process(), bench.process()
    run = first.run(prompt("pay a"))
    session = second.journal.session("first")
    session.deny(session.runs[0].pending[0].code)
    bench.until(lambda: run.status == "done", "the first opener to see the second's decision")
    same("The step that was denied", run.steps[2].status, "denied")
    bench.until(lambda: session.runs[0].status == "done", "the second opener to see the answer")
    same("What the second sees", _all_steps(second.journal), _all_steps(first.journal))


def forks_inherit_and_change_nothing(bench: Bench) -> None:
    first = bench.process()
    parent = first.run(prompt("send a", "look b")).session
    parent.fork(3, name="fork", output="other").resume().session.fork(2, name="grandchild")
    parent.fork(1, name="early")
    expected = _all_steps(first.journal)
    first.leave()
    journal = bench.process().journal
    # Read a fork before its parent, so that only the start of the parent is loaded.
    same("A fork's steps", len(journal.session("early").steps), 1)
    for name, output in (("fork", "other"), ("first", "a")):
        same(f"The result in {name!r}", journal.session(name).steps[2].output, output)
    same("The steps", _all_steps(journal), expected)
    for name, items in (("grandchild", []), ("fork", ["a"])):
        same(f"The document of {name!r}", journal.session(name).document(Receipts).items, items)


def documents_lose_no_update(bench: Bench) -> None:
    first, second = bench.process(), bench.process()
    for number, process in enumerate([first, second, first]):
        with process.journal.edit(Stock) as stock:
            stock.things[f"a/{number}"] = [number]
        process.engine.loop.release_file()
    expected = {"things": {f"a/{number}": [number] for number in range(3)}}
    journal = bench.process().journal
    same("The document", journal.document(Stock).model_dump(), expected)
    [(value,)] = journal.sql("SELECT value FROM documents")
    same("The document in SQL", json.loads(value), expected)


def views_agree_with_the_api(bench: Bench) -> None:
    first = bench.process()
    first.run(prompt("send a", "look b")).session.fork(3, name="fork")
    first.run(prompt("pay c"), "waits")
    first.run(prompt("pay d"), "cancelled").cancel()
    first.leave()
    second = bench.process()
    journal, cache = second.journal, second.engine.cache
    totals = second.engine.loop.call(cache.log.totals, reads=True)[
        journal.session("first").__ref__.id
    ]
    usage = journal.session("first").usage
    same("The totals", totals[:4], (6, usage.input_tokens, usage.output_tokens, "done"))

    rows = journal.sql(
        "SELECT session, step, kind, name, status, input, output, attempts FROM steps"
    )
    found = [(*r[:5], *(json.loads(value or "null") for value in r[5:7]), r[7]) for r in rows]
    same("The view steps", sorted(found, key=lambda row: row[:2]), _all_steps(journal))
    same(
        "The view runs",
        sorted(journal.sql("SELECT session, status, steps FROM runs")),
        sorted((s.name, r.status, len(r.steps)) for s in journal.sessions for r in s.runs),
    )
    same(
        "The view sessions",
        [*journal.sql("SELECT name, input_tokens, output_tokens FROM sessions")],
        [(s.name, s.usage.input_tokens, s.usage.output_tokens) for s in journal.sessions],
    )
    same(
        "The view events",
        [*journal.sql("SELECT seq, type FROM events WHERE session = 'first' ORDER BY seq")],
        [(event.seq, event.type) for event in journal.session("first").events()],
    )


def search_finds_steps(bench: Bench) -> None:
    first = bench.process()
    first.run("Ein ÜBUNG, 100%", "short")
    first.run("hay " * 2000 + "needle", "long")
    first.leave()
    journal = bench.process().journal
    for text, names in {"übung": ["short"], "%": ["short"], "NEEDLE": ["long"], "h_y": []}.items():
        found = [(step.session.name, step.number) for step in journal.search(text)]
        same(f"search({text!r})", found, [(name, step) for name in names for step in (1, 2)])


def purge_erases_what_no_fork_needs(bench: Bench) -> None:
    first, second = bench.process(), bench.process()
    parent = first.run("kept " * 2000).session
    first.agent.run("secret " * 2000, session=parent)
    parent.fork(2, name="fork")
    parent.archive()
    first.run(prompt("send secret"), "gone").session.archive()
    first.engine.loop.release_file()
    expected = _all_steps(second.journal)
    first.journal.purge()
    first.leave()
    second.run("Written afterwards.", "later")
    second.leave()
    for journal in (second.journal, bench.process().journal):
        events = journal.sql("SELECT data, value FROM events")
        require("secret" not in str([*events]), "An archived session's text is still there.")
        same("The fork", _all_steps(journal)[:2], expected)
        same("The sessions", [session.name for session in journal.sessions], ["fork", "later"])


CHECKS = [
    values_round_trip,
    large_values_round_trip,
    any_name_is_just_a_name,
    commits_keep_their_order,
    openers_see_each_others_writes,
    forks_inherit_and_change_nothing,
    documents_lose_no_update,
    views_agree_with_the_api,
    search_finds_steps,
    purge_erases_what_no_fork_needs,
]
