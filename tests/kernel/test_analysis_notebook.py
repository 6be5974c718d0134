"""The worked analysis, run from the top with nobody there."""

import shutil
from pathlib import Path

import nbformat
import pytest

from durable_agent import Journal
from support.paths import ROOT
from support.unattended import execute, shown

pytestmark = pytest.mark.slow

ANALYSIS = ROOT / "notebooks" / "analysis.ipynb"
PROMPT, FIRST_ANSWER, FORK, SECOND_ANSWER = 3, 4, 5, 6


def test_it_inspects_plots_and_forks_and_then_comes_from_the_journal(tmp_path):
    notebook = Path(shutil.copy(ANALYSIS, tmp_path))

    def calls():
        with Journal(tmp_path / "analysis.agent.duckdb") as journal:
            return journal.sql(
                "SELECT session, name, status, attempts, ended_at FROM steps "
                "WHERE kind <> 'prompt' AND NOT inherited ORDER BY session, step"
            )

    first, made = execute(notebook), calls()
    assert "**West** has the largest" in first[FIRST_ANSWER]
    assert "**North** has the largest" in first[SECOND_ANSWER]
    assert [call[:4] for call in made if call[1] != "scripted"] == [
        ("means", "list_variables", "done", 1),
        ("means", "describe_variable", "done", 1),
        ("means", "run_python", "done", 1),
        ("medians", "query_frames", "done", 1),
        ("medians", "run_python", "done", 1),
    ]
    outputs = [out for cell in nbformat.read(notebook, 4).cells for out in cell.get("outputs", ())]
    assert not any("image/png" in out.get("data", ()) for out in outputs), "a plot left its step"

    second = execute(notebook)
    assert list(calls()) == list(made)
    for answer in (FIRST_ANSWER, SECOND_ANSWER):
        assert second[answer] == first[answer]
    for timeline in (PROMPT, FORK):
        assert first[timeline].endswith(second[timeline])
        assert "data:image/" in shown(notebook, "text/html")[timeline]
