"""Agent Skills: descriptions in the prompt, and bodies on use."""

from pathlib import Path

import pytest

from durable_agent import InvalidInput, Skills
from support.mcp_servers import caller, calls_of, made, offered

REFUNDS = """---
name: refunds
description: Refund an order. Use when it came late.
metadata:
  owner: Zoë
---
# Refunds

Ask for the receipt.
---
Then pay.
"""
BODY = "# Refunds\n\nAsk for the receipt.\n---\nThen pay."


def write(path, text=REFUNDS, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))


def told(*skills):
    return caller(skills).__definition__().spec.instructions


def test_a_body_is_loaded_on_use_and_stays_as_it_was_in_the_journal():
    write("skills/refunds/SKILL.md")
    skills = Skills("skills")
    assert told(skills).endswith("\n- refunds: Refund an order. Use when it came late.")
    assert "receipt" not in repr(caller([skills]).__definition__().spec)
    run = caller([skills], ("load_skill", {"name": "refunds"})).run("go")
    write("skills/refunds/SKILL.md", REFUNDS.replace("receipt", "invoice"))
    assert "invoice" in made(skills, ("load_skill", {"name": "refunds"}))[0].output
    assert calls_of(run)[0].output == BODY


def test_a_skills_own_files_can_be_read_and_no_others():
    write("skills/refunds/SKILL.md")
    write("skills/refunds/references/SKILL.md", "Thirty days.")
    write("skills/refunds/.env", "hidden")
    write("skills/private.txt", "outside")
    paths = ["references/SKILL.md", "../private.txt", ".env"]
    loaded, inside, outside, hidden, unknown = made(
        Skills("skills"),
        ("load_skill", {"name": "refunds"}),
        *[("read_skill_file", {"name": "refunds", "path": path}) for path in paths],
        ("load_skill", {"name": "refund"}),
    )
    assert loaded.output.endswith("reads its files: 'references/SKILL.md']")
    assert inside.output == "Thirty days."
    assert [outside.status, hidden.status] == ["failed", "failed"]
    assert "The nearest: 'refunds'" in unknown.error


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\r")]
)
def test_encodings_and_line_ends_read_the_same(encoding, ending):
    write("refunds/skill.md", ("\n" + REFUNDS).replace("\n", ending), encoding)
    assert made(Skills("refunds"), ("load_skill", {"name": "refunds"}))[0].output == BODY


@pytest.mark.parametrize(
    ("front", "line"),
    [
        ("description: Use when: it's late,\n  or lost", "folder: Use when: it's late, or lost"),
        ("name: no\ndescription: >\n  Two\n  lines", "no: Two lines"),
        ("name:\xa0web\ndescription:\xa0Pasted", "web: Pasted"),
        ("argument-hint: [a] [b]\ndescription: Greet.\nother: c: d", "folder: Greet."),
        ("description: Post to #channel, briefly.", "folder: Post to #channel, briefly."),
        ("name: a # note\ndescription:\n  On the next line", "a: On the next line"),
        ('description: "Late" or "lost" orders', 'folder: "Late" or "lost" orders'),
        ("metadata:\n  description: inner\ndescription: |\n  A\n\n  B", "folder: A B"),
        ('Name: 2024\nDescription: "Quoted: yes"', "2024: Quoted: yes"),
    ],
)
def test_front_matter_as_people_write_it(front, line):
    write("folder/SKILL.md", f"---\n{front}\n--- \nBody")
    assert told(Skills("folder")).endswith(f"\n- {line}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Refunds", "has no front matter"),
        ("---\nname: a\n", "has no front matter"),
        ("---\nname: a\n---\n", "has no description"),
        ("---\n- a\n---\n", "has no description"),
        ("---\nname: a\ndescription: >\n\tb\n---\n", "line 3: the front matter is not YAML"),
    ],
)
def test_a_bad_skill_is_named(text, said):
    write("skills/a/SKILL.md", text)
    with pytest.raises(InvalidInput, match=rf"a.SKILL\.md.* {said}"):
        Skills("skills")


def test_several_folders_share_the_tools():
    write("ours/deep/refunds/SKILL.md")
    write("theirs/mail/SKILL.md", "---\ndescription: Write mail.\n---\n")
    Path("ours/loop").symlink_to(Path("ours").absolute())
    assert told(Skills("ours"), Skills("theirs", "ours")).count("\n- ") == 2
    with pytest.raises(InvalidInput, match="does not exist"):
        Skills("nowhere")


def test_skills_in_hidden_folders_and_of_one_name_all_load():
    for folder in (".curated", ".experimental", ".git"):
        write(f"skills/{folder}/review/SKILL.md", f"---\ndescription: Review.\n---\nIn {folder}")
    skills = Skills("skills")
    assert skills.names == ["curated/review", "experimental/review"]
    steps = made(skills, *(("load_skill", {"name": name}) for name in skills.names))
    assert [step.output for step in steps] == ["In .curated", "In .experimental"]


def test_five_hundred_skills_are_searched_and_not_listed():
    for n in range(500):
        about = "Dealing with wombats." if n == 321 else "One of many tasks. " * 10
        write(f"skills/task-{n}/SKILL.md", f"---\ndescription: {about}\n---\nBody {n}")
    skills = Skills("skills")
    agent = caller([skills])
    assert agent.__definition__().spec.size < 8_000
    assert "task-321" in told(skills)
    assert "find_skills" in offered(agent)
    (found,) = made(skills, ("find_skills", {"query": "a task about a wombat"}))
    assert found.output.startswith("- task-321: Dealing with wombats.\n")
    assert len(found.output) < 3_000
