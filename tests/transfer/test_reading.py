"""Lists of messages, files as people save them, and files that are wrong."""

import json
from pathlib import Path

import pytest

from durable_agent import InvalidInput, tool
from durable_agent._transfer import files
from support.paths import TESTS


def call(name, item, id="c1"):
    function = {"name": name, "arguments": json.dumps({"item": item}, separators=(",", ":"))}
    calls = [{"id": id, "type": "function", "function": function}]
    return {"role": "assistant", "content": "", "tool_calls": calls}


SYSTEM = {"role": "system", "content": "Be brief."}
MESSAGES = [
    {"role": "user", "content": "Où est 7 ?\u2028"},
    call("look", "7"),
    {"role": "tool", "content": "In the van.", "tool_call_id": "c1"},
    {"role": "assistant", "content": "On its way."},
    {"role": "user", "content": "use look 8"},
]
SAMPLE = TESTS / "formats" / "export-1.jsonl"


def as_lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def write(text, name="chat.json"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def events(path):
    return [record.event for stream in files.read(path).streams.values() for record in stream]


def test_messages_become_a_paused_session_that_an_agent_goes_on_with(shop):
    session = shop.journal.load(write(json.dumps([SYSTEM, *MESSAGES])), agent=shop.agent())
    shop.agent(instructions="A namesake.", tools=[])
    assert (session.name, session.messages, shop.calls) == ("chat", MESSAGES, [])
    assert [run.status for run in session.runs] == ["done", "paused"]
    assert session.resume().output == "did look 8"


def test_every_shape_of_a_list_reads_the_same():
    clean = events(write(json.dumps(MESSAGES)))
    for text in (as_lines(MESSAGES), json.dumps({"n": [1], "messages": MESSAGES}, indent=2)):
        assert events(write(text)) == clean
    slurped = [json.loads(line) for line in SAMPLE.read_text("utf-8").splitlines()]
    assert events(write(json.dumps(slurped))) == events(SAMPLE)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "blank lines", "utf-16", "utf-16 with no mark"],
)
def test_file_reads_the_same_however_it_was_saved(save):
    for text in (as_lines(MESSAGES), json.dumps(MESSAGES, indent=1), SAMPLE.read_text("utf-8")):
        assert events(write(save(text))) == events(write(text))


def test_call_with_no_result_may_have_run_so_only_a_safe_one_goes_unasked(shop):
    send = tool(needs_approval=False, name="send")(lambda item: shop.act("send"))
    agent = shop.agent(tools=[shop.look, send])
    for name, status in (("look", "done"), ("send", "waiting")):
        path = write(json.dumps([{"role": "user", "content": "Go."}, call(name, "a")]))
        assert shop.journal.load(path, name=name, agent=agent).resume().status == status
    assert "send" not in shop.calls

    passed = shop.journal.load(write(as_lines([*MESSAGES[:2], MESSAGES[4]])))
    assert passed.steps[2].status == "interrupted"


def edited(number, change):
    lines = SAMPLE.read_text("utf-8").split("\n")
    lines[number - 1 : number] = change(lines[number - 1])
    return "\n".join(lines)


def with_data(**fields):
    def change(line):
        entry = json.loads(line)
        return [json.dumps(entry | {"data": entry["data"] | fields})]

    return change


def test_bad_file_names_its_line_and_changes_nothing(journal):
    cases = [
        ("", "line 1: the file is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "line 1: this is not text"),
        (as_lines(MESSAGES)[:-9], "line 5: this is not JSON"),
        ('[\n{"role": "user", "content": "a"},\n{"role": "robot"}]', "line 3: message 2"),
        ('[\n"hello"]', "line 2: hello is not a message"),
        ('{"role": "user", "content": NaN}', "line 1: this holds a number"),
        (as_lines([MESSAGES[0], MESSAGES[2]]), "line 2: .* tool_call_id 'c1'"),
        (as_lines([{"messages": MESSAGES}, {"messages": [3]}]), "line 2: 3 is not a message"),
        (as_lines([SYSTEM]), "line 1: there is no message"),
        (edited(1, lambda s: [s.replace('"version":1', '"version":2')]), "line 1: .* Upgrade"),
        (edited(1, lambda s: []), "line 1: an export begins with its header"),
        (edited(4, lambda s: []), "line 4: .* lost or repeated"),
        (edited(4, lambda s: [s[:40]]), "line 4: this is not JSON"),
        (edited(4, lambda s: [s.replace("step.planned", "step.dreamt")]), "line 4: .*step.dreamt"),
        (edited(4, with_data(step="one")), "line 4: this is not an event"),
        (edited(4, with_data(run="nobody")), "line 4: .* does not fit the events before it"),
        (edited(5, with_data(step=9)), "line 5: .* no step 9"),
        ("\n".join(SAMPLE.read_text("utf-8").split("\n")[:9]), "line 9: the file ends after 8"),
    ]
    for text, words in cases:
        with pytest.raises(InvalidInput, match=f"chat.json, {words}.* Nothing was imported"):
            journal.load(write(text))
    with pytest.raises(InvalidInput, match="cannot be read"):
        journal.load("missing.jsonl")
    with pytest.raises(InvalidInput, match="names its own agents"):
        journal.load(SAMPLE, agent="support")
    assert journal.sql("SELECT count(*) FROM events WHERE stream != 'journal'") == [(0,)]
