"""What the model can do in a sandbox, and what comes out of it."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from durable_agent import Agent, InvalidInput, NotFound
from durable_agent._client import SessionSnapshots
from durable_agent.testing import ScriptedModel
from durable_agent.tools import Sandbox
from support.sandboxes import analyst, calls, files_of, prompt, results, sandbox_processes, sh
from support.waiting import until

pytestmark = pytest.mark.slow


def shown(step):
    return step.__ref__.read(lambda step: [item["type"] for item in step.shown.items])


def test_analysis_runs_unasked_with_tables_and_plots_and_changes_nothing_of_the_users(do, data):
    sales = pd.DataFrame({"month": [1, 1, 2], "amount": [5.0, None, 7.0]})
    box = Sandbox(files="data", variables={"sales": sales})
    run = do(
        "sales = sales.dropna()\nprint('left', len(sales))\nsales",
        "%matplotlib inline\nimport matplotlib.pyplot as plt\n"
        "sales.plot(); plt.show()\nprint('a')\n"
        "figure, axes = plt.subplots(); axes.plot([1, 2]); display(sales.amount.sum());",
        "!cat a.txt\nimport asyncio\nawait asyncio.sleep(0, 'slept')",
        "def fail(): return 1 / 0\nfail()",
        sh("sed -i s/one/1/ a.txt; python -c 'import pandas; print(2)'; exit 3"),
        box=box,
    )
    table, plots, magics, error, shell = results(run)
    assert table.startswith("left 2\npandas DataFrame, 2 rows × 2 columns")
    assert plots == "[image 1]\na\nnp.float64(12.0)\n[image 2]"
    assert [*map(shown, calls(run)[:2])] == [["table"], ["image", "image"]]
    assert magics == "one\ntwo\n'slept'"
    assert error.count("File") == 2 and error.endswith("ZeroDivisionError: division by zero")
    assert shell == "2\n[Exit status 3]"
    assert (len(sales), files_of(data)) == (3, {"a.txt": "one\ntwo\n"})
    assert files_of(box.files(run.session)) == {"a.txt": "1\ntwo\n"}
    assert len(box.variable(run.session, "sales")) == 2
    assert len(box.variable(run.session, "sales", at=1)) == 3
    listed = run.session.__ref__.read(lambda state: SessionSnapshots.of(state).by_step)
    assert [[x.name for x in each.differences] for each in listed.values()] == [
        ["sales"],
        ["axes", "figure"],
        [],
        ["fail"],
        ["a.txt"],
    ]
    until(lambda: not sandbox_processes(), what="an idle session to have no process")


def test_file_tools_and_code_see_the_same_files(do, box, data):
    (data / "old.csv").write_bytes("name;city\r\nRenée;Zürich\r\nJosé;Málaga\r\n".encode("cp1252"))
    run = do(
        ["write_file", {"path": "src/helper.py", "content": "N = 1\n"}],
        "from src import helper\nopen('b.txt', 'w').write(str(helper.N))",
        ["edit_file", {"path": "/workspace/b.txt", "old": "1", "new": "2"}],
        sh("cat b.txt; ln -s /etc/hostname link"),
        ["read_file", {}],
        ["edit_file", {"path": "old.csv", "old": "Zürich\nJosé", "new": "Köln\nJosé"}],
        ["edit_file", {"path": "a.txt", "old": "o", "new": "0"}],
        ["read_file", {"path": "link"}],
        ["write_file", {"path": "link/x", "content": ""}],
        ["read_file", {"path": "../data/a.txt"}],
    )
    found = results(run)
    assert found[3] == "2\n[Exit status 0]"
    assert found[4].split("\n") == [
        *("a.txt (8 bytes)", "b.txt (1 byte)", "link (link to /etc/hostname)"),
        *("old.csv (38 bytes)", "src/", ""),
    ]
    edited = (box.files(run.session) / "old.csv").read_bytes()
    assert edited == "name;city\r\nRenée;Köln\r\nJosé;Málaga\r\n".encode("cp1252")
    refusals = ["occurs 2 times", "is a link", "is in the way", "not a usable path"]
    assert all(words in error for words, error in zip(refusals, found[6:], strict=True))


def test_calls_of_one_reply_run_in_their_order(do):
    slow = "import time; time.sleep(0.2); open('log', 'a').write('1')"
    run = do({"together": [slow, sh("printf 2 >> log"), ["read_file", {"path": "log"}]]})
    assert run.output == "12"


def test_data_comes_out_exactly_and_nothing_else_does(do, tmp_path):
    stamps = pd.date_range("2026-03-28", periods=2, tz="Europe/Berlin", name="day")
    frame = pd.DataFrame({"a": pd.Categorical(["x", "y"]), "b": pd.array([1, None])}, index=stamps)
    values = {
        "frame": frame,
        "pivot": pd.DataFrame([[1, 2.5]], columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])),
        "series": frame.b,
        "polars": pl.DataFrame({"n": [1, None]}),
        "array": np.asfortranarray(np.arange(6, dtype="int16").reshape(2, 3)),
        "words": np.array(["é", None], object),
        "plain": {1: (2**70, {"a"}), "b": [None, b"\0", decimal.Decimal("1.10"), np.float32(0.1)]},
        "when": [datetime.date(2026, 1, 2), datetime.timedelta(1, 2), stamps[0]],
    }
    box, mark = Sandbox(variables=values), tmp_path / "ran on the host"
    trap = f"class Trap:\n    def __reduce__(self): return exec, (\"open({str(mark)!r}, 'w')\",)"
    session = do(f"{trap}\ntrap, both, f = Trap(), (frame, pivot, series), len", box=box).session
    out = box.variable(session, "both")
    pd.testing.assert_frame_equal(out[0], frame, check_freq=False)
    pd.testing.assert_frame_equal(out[1], values["pivot"])
    pd.testing.assert_series_equal(out[2], frame.b, check_freq=False)
    assert box.variable(session, "polars").equals(values["polars"])
    for name in ("array", "words"):
        np.testing.assert_array_equal(box.variable(session, name), values[name], strict=True)
    for name in ("plain", "when"):
        assert box.variable(session, name) == values[name]
    with pytest.raises(InvalidInput, match="cannot leave the sandbox: it is or contains a builtin"):
        box.variable(session, "f")
    with pytest.raises(NotFound, match="could not be saved or restored"):
        box.variable(session, "trap")
    assert not mark.exists()
    with pytest.raises(NotFound, match=r"no variable 'fram' then.*'frame'"):
        box.variable(session, "fram")


def test_network_makes_code_wait_for_approval_but_not_files(journal):
    agent = analyst(Sandbox(network=True), journal)
    run = agent.run(prompt(["write_file", {"path": "a", "content": "hi"}], sh("cat a")))
    assert (run.status, [step.name for step in run.pending]) == ("waiting", ["shell"])
    assert not sandbox_processes()
    run.session.approve(run.pending[0])
    assert run.wait(60).output == "hi\n[Exit status 0]"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": "dta"}, "dta is missing"),
        ({"files": "data/a.txt"}, "is a file"),
        ({"variables": ["sales"]}, "variables= is a dict"),
        ({"variables": {"my sales": 1}}, "cannot be a variable's name"),
        ({"variables": {"rows": (x for x in ())}}, "`rows` cannot be copied"),
        ({"timeout": 0}, "timeout="),
        ({"memory_mb": "1G"}, "memory_mb="),
        ({"network": "no"}, "network="),
    ],
)
def test_bad_settings_are_refused_at_once(data, options, message):
    with pytest.raises((InvalidInput, NotFound), match=message):
        Sandbox(**options)


def test_folder_past_the_limit_is_refused_before_it_is_read(data):
    with (data / "huge").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InvalidInput, match="more than 2,048 MB of files"):
        Sandbox(files="data")


def test_misuse_is_explained(do, box, journal):
    with pytest.raises(InvalidInput, match="one sandbox"):
        Agent("a", model=ScriptedModel([]), tools=[box, Sandbox()], journal=journal)
    run = do()
    with pytest.raises(InvalidInput, match=r"such as run\.session"):
        box.files(run)
    with pytest.raises(NotFound, match="has not used a sandbox"):
        box.files(run.session)


def test_usual_results_of_pandas_come_out_as_they_are(do):
    sales = pd.DataFrame(
        {
            "day": pd.to_datetime(["2026-01-05", "2026-02-01", None]),
            "city": ["Köln", None, "Oslo"],
            "amount": [1.5, 20, 7],
        }
    )
    code = """[
        sales.groupby(sales.day.dt.to_period('M')).amount.agg(['sum', 'mean']),
        sales.assign(size=pd.cut(sales.amount, 2)).set_index(['size', 'city']),
        sales.describe(include='all'), sales.iloc[:0], sales.iloc[:, :0],
        sales.iloc[0], sales.dtypes.astype(str), sales.day.diff(), sales.city.value_counts(),
        [*sales.dtypes], [*sales.city.dropna().unique()], [sales.day.diff()[1], sales.day.min()],
    ]"""
    box = Sandbox(variables={"sales": sales})
    session = do(f"import pandas as pd\nall, missing = {code}, [pd.NaT, pd.NA]", box=box).session
    for out, expected in zip(box.variable(session, "all"), eval(code), strict=True):
        if isinstance(expected, list):
            assert out == expected
        elif isinstance(expected, pd.Series):
            pd.testing.assert_series_equal(out, expected)
        else:
            pd.testing.assert_frame_equal(out, expected)
    assert [*map(id, box.variable(session, "missing"))] == [id(pd.NaT), id(pd.NA)]
