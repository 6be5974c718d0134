import json
import time
from typing import Any

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from durable_agent import Context, Document, DocumentError, InvalidInput, Journal, RunFailed, tool
from support.waiting import until


class Case(Document):
    notes: list[str] = []


class Stock(Document, scope="journal"):
    sold: int = 0


class Bag(Document, scope="journal"):
    held: Any = None


@tool(needs_approval=False)
def note(item: str, case: Case):
    case.notes.append(item)


@tool(needs_approval=False)
def sell(item: str, stock: Stock):
    sold = stock.sold
    time.sleep(0.002)  # room for another call to slip in, if it could
    stock.sold = sold + 1


@pytest.fixture
def session(desk):
    """Steps 3 and 5 each add a note."""
    return desk.agent(note, sell).run("use note a\nuse note b\nuse sell x", session="s").session


def in_sql(journal, name):
    ((value,),) = journal.sql("SELECT value FROM documents WHERE name = ?", [name])
    return json.loads(value)


@pytest.mark.parametrize("ending", ["returns", "raises", "is cancelled", "times out"])
def test_guarantee_5_changes_commit_with_a_successful_outcome_or_not_at_all(desk, journal, ending):
    hold = desk.hold("change")

    @tool(needs_approval=False, timeout=0.1 if ending == "times out" else None)
    def change(item: str, case: Case, stock: Stock):
        case.notes.append(item)
        stock.sold += 1
        desk.effects.append("changed")
        hold.wait()
        desk.effects.append("ended")
        if ending == "raises":
            raise ValueError

    run = desk.agent(change).start("use change a", session="s")
    until(lambda: desk.effects)
    assert (run.session.document(Case), journal.document(Stock)) == (Case(), Stock())
    if ending == "is cancelled":
        run.cancel()
    elif ending == "times out":
        run.wait(10)
    hold.set()
    until(lambda: "ended" in desk.effects)
    run.wait(10)
    journal.close()

    with Journal(journal.path) as reopened:
        session, done = reopened.session("s"), ending == "returns"
        assert (session.steps[2].status == "done") == done
        assert session.document(Case).notes == ["a"] * done
        assert reopened.document(Stock).sold == done


def test_each_attempt_starts_from_what_is_committed(desk, quick_retries):
    @tool(replay="safe")
    def flaky(item: str, case: Case, context: Context):
        case.notes.append(f"attempt {context.attempt}")
        assert context.attempt == 2

    assert desk.agent(flaky).run("use flaky a").session.document(Case).notes == ["attempt 2"]


def test_a_context_reads_a_copy(desk, session):
    @tool(replay="safe")
    def peek(item: str, context: Context):
        context.read(Case).notes.append("lost")
        return [context.read(Case).notes, context.read(Stock).sold]

    assert desk.agent(peek).run("use peek x", session=session).output == '[["a","b"],1]'


def test_only_documents_can_be_read(desk, session):
    @tool(needs_approval=False)
    def peek(item: str, context: Context):
        context.read(Case())

    assert "Expected a subclass of Document" in desk.agent(peek).run("use peek x").output
    with pytest.raises(InvalidInput, match="Expected a subclass of Document"):
        session.document(dict)


def test_a_class_finds_its_data_by_name(session):
    class Case(Document):
        notes: list[str] = []
        urgent: bool = False

    class Renamed(Document, name="Case"):
        notes: list[str] = []

    assert session.document(Case) == Case(notes=["a", "b"])
    assert session.document(Renamed).notes == ["a", "b"]


def test_sessions_share_only_journal_documents(desk, journal, session):
    other = desk.agent(note, sell).run("use note c use sell y").session
    assert (session.document(Case).notes, other.document(Case).notes) == (["a", "b"], ["c"])
    assert session.document(Stock) == journal.document(Stock) == Stock(sold=2)
    with pytest.raises(InvalidInput, match="belongs to a session"):
        journal.document(Case)


def test_a_document_can_be_read_as_of_a_step(session):
    history = [session.document(Case, at=step).notes for step in session.steps[1:5]]
    assert history == [[], ["a"], ["a"], ["a", "b"]]
    with pytest.raises(InvalidInput, match="nothing rewinds"):
        session.document(Stock, at=3)


def test_a_fork_rewinds_session_documents_only(desk, session):
    fork = session.fork(3, output="replaced")
    assert (fork.document(Case).notes, fork.document(Stock).sold) == (["a"], 1)
    with fork.edit(Case) as case:
        case.notes.append("forked")
    assert fork.document(Case).notes == ["a", "forked"]
    assert session.document(Case).notes == ["a", "b"]


def test_old_data_is_migrated_once(journal, session):
    class Newer(Document, name="Case", version=2):
        text: str = ""

        @classmethod
        def migrate(cls, data, from_version):
            return {"text": f"{from_version}: " + "+".join(data["notes"])}

    with session.edit(Newer) as case:
        case.text += "!"
    assert session.document(Newer).text == in_sql(journal, "Case")["text"] == "1: a+b!"
    assert session.document(Newer, at=3).text == "1: a"
    with pytest.raises(DocumentError, match="Define the newer class"):
        session.document(Case)


def test_migration_leaves_other_fields_as_they_were(journal):
    class File(Document, scope="journal"):
        content: bytes = b""
        size: tuple[int, int] = Field((0, 0), strict=True)

    class Newer(File, name="File", version=2): ...

    with journal.edit(File) as file:
        file.content = b"\xff\x00"
    assert journal.document(Newer).content == b"\xff\x00"


def test_a_migration_that_fails_is_named(session):
    class Newer(Document, name="Case", version=2):
        @classmethod
        def migrate(cls, data, from_version):
            return data["typo"]

    with pytest.raises(DocumentError, match=r"KeyError.*Newer\.migrate"):
        session.document(Newer)


def test_data_that_does_not_fit_stops_the_run_and_stays_readable(desk, journal, session):
    class Changed(Document, name="Case"):
        text: str = ""

    @tool(needs_approval=False, name="note")
    def changed(item: str, case: Changed):
        desk.effects.append(item)

    agent = desk.agent(changed)
    with pytest.raises(RunFailed, match=r"does not fit.*version=2.*migrate"):
        agent.run("use note c", session=session)
    assert (desk.effects, in_sql(journal, "Case")) == ([], {"notes": ["a", "b"]})
    agent.tools = [note]
    session.resume()
    assert session.document(Case).notes == ["a", "b", "c"]


def test_a_change_that_does_not_fit_is_not_stored_and_not_retried(desk):
    @tool(replay="safe")
    def spoil(item: str, case: Case):
        desk.effects.append(item)
        case.notes.append({"not": "text"})

    run = desk.agent(spoil).run("use spoil a")
    assert "The tool ran. The changes to Case do not fit" in run.output
    assert (desk.effects, run.session.document(Case)) == (["a"], Case())


class Login(BaseModel):
    password: SecretStr | None = None


@pytest.mark.parametrize("kind", [SecretStr, list[SecretStr], dict[str, Login]])
def test_a_secret_field_is_refused_when_its_class_is_defined(kind):
    with pytest.raises(InvalidInput, match=r"Logins\.held is a secret"):

        class Logins(Document):
            held: kind = None


@pytest.mark.parametrize("value", [SecretStr("hunter2"), "postgresql://app:hunter2@db/shop"])
def test_a_change_that_holds_a_secret_is_refused_and_not_masked(journal, value):
    class Notes(Document, scope="journal"):
        held: list[object] = []

    with pytest.raises(DocumentError, match="key or a password"), journal.edit(Notes) as notes:
        notes.held.append(value)
    assert journal.document(Notes).held == []


def test_a_field_needs_a_default(session):
    class Strict(Document):
        owner: str

    with pytest.raises(DocumentError, match="Give every field a default"):
        session.document(Strict)


@pytest.mark.parametrize("options", [{"scope": "run"}, {"version": 0}, {"name": ""}])
def test_bad_class_options_are_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):

        class Bad(Document, **options): ...


def test_no_update_is_lost_among_calls_sessions_and_edits(desk, journal):
    agent = desk.agent(note, sell)
    runs = [agent.start("use sell x use note a use sell y use note b") for _ in range(6)]
    for _ in range(4):
        with journal.edit(Stock) as stock:
            sell("z", stock)
    assert [run.wait(20).session.document(Case).notes for run in runs] == [["a", "b"]] * 6
    assert journal.document(Stock).sold == 16


def test_a_call_waits_for_an_edit(desk, journal):
    with journal.edit(Stock) as stock:
        run = desk.agent(sell).start("use sell x")
        until(lambda: len(run.steps) == 3)
        assert run.steps[2].attempts == 0
        stock.sold = 10
    run.wait(10)
    assert journal.document(Stock).sold == 11


def test_an_edit_that_raises_stores_nothing_and_lets_go(session):
    with pytest.raises(ZeroDivisionError), session.edit(Case) as case:
        case.notes.clear()
        raise ZeroDivisionError
    with session.edit(Case) as case:
        assert case.notes == ["a", "b"]


def test_an_edit_that_would_wait_for_itself_is_refused(desk, journal):
    @tool(needs_approval=False)
    def nested(item: str, stock: Stock):
        with journal.edit(Stock):
            pass

    assert "already being changed" in desk.agent(nested).run("use nested x").output
    with journal.edit(Stock), pytest.raises(InvalidInput), journal.edit(Stock):
        pass


def row(number):
    return {"id": number, "text": f"{number} " * 20}


GROWTH = {
    "append": lambda held, n: held["list"].append(row(n)),
    "prepend": lambda held, n: held["list"].insert(0, row(n)),
    "slide": lambda held, n: held.update(list=[*held["list"][1:], row(n)]),
    "rotate": lambda held, n: held["list"].append(held["list"].pop(0)),
    "several keys": lambda held, n: held["dict"].update({f"{n}{k}": n for k in "abcdef"}),
    "a key moved last": lambda held, n: held["dict"].update({f"{n}": held["dict"].pop(f"{n}")}),
}


@pytest.mark.parametrize("case", GROWTH)
def test_storage_grows_with_the_changes(journal, case):
    def stored():
        return journal.sql("SELECT sum(length(value)) FROM events")[0][0]

    with journal.edit(Bag) as bag:
        bag.held = {"list": list(map(row, range(200))), "dict": {n: row(n) for n in range(200)}}
    whole = stored()
    for number in range(8):
        with journal.edit(Bag) as bag:
            GROWTH[case](bag.held, number)
    assert stored() - whole < whole / 10
    assert in_sql(journal, "Bag")["held"] == journal.document(Bag).held == bag.held


KEYS = st.sampled_from(["a", "b", "", "-", "0", "a/b", "~1", "*", "é"])
DATA = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0, "", "x"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(DATA, min_size=2, max_size=4))
def test_any_series_of_values_reads_back_exactly(journal, values):
    for value in values:
        with journal.edit(Bag) as bag:
            bag.held = value
        assert json.dumps(journal.document(Bag).held) == json.dumps(value)
    assert in_sql(journal, "Bag") == {"held": values[-1]}


def test_growing_text_costs_storage_for_what_is_added(journal):
    for number in range(6):
        with journal.edit(Bag) as bag:
            bag.held = bag.held if number else {"-": ["x" * 5000], "a/b": "y" * 50}
            bag.held["-"][0] += f'line {number} "é" \x00\n'
            bag.held["a/b"] += "z"
    assert journal.sql("SELECT sum(length(value)) FROM events")[0][0] < 7000
    assert in_sql(journal, "Bag")["held"] == journal.document(Bag).held == bag.held


def test_waiting_for_a_run_that_needs_a_document_held_here_is_an_error(desk, journal):
    @tool(needs_approval=False)
    def fill(item: str, bag: Bag) -> None:
        bag.held = [bag.held, item]

    with journal.edit(Bag) as bag:
        bag.held = "first"
        run = desk.agent(fill).start("use fill second")
        with pytest.raises(InvalidInput, match="The run needs Bag"):
            run.wait()
    run.wait()
    assert journal.document(Bag).held == ["first", "second"]
