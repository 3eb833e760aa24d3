"""Input past a stated limit is refused by name, before any request."""

import os

import pytest

from retinue import RetinueError, Task


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: [Task("Go")] * 10_001, "10,000"),
        (lambda: Task("Go", attempts=33), "32"),
        (lambda: Task("x" * 4_000_001), "4,000,000"),
        (lambda: Task("Go", resume_from="huge.jsonl"), "256 MB"),
    ],
)
async def test_tasks(lab, make, named):
    os.truncate(lab.write("huge.jsonl", ""), 2**28 + 1)
    lab.write(".gitignore", "*.jsonl")
    lab.commit()
    async with lab.open() as engine:
        with pytest.raises(RetinueError, match=named):
            await engine.start(make())
    assert not lab.model.requests


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("a.yaml", "run --plan a.yaml"),
        ("a.yaml", "flow a.yaml"),
        ("a.json", "run --schema a.json Go"),
        ("../home/retinue/config.toml", "run Go"),
    ],
)
def test_files(lab, path, command):
    os.truncate(lab.write(path, ""), 2**34)
    assert "16 MB" in lab.cli(*command.split(), status=2).stderr


async def test_a_message_and_a_script(lab):
    async with lab.open() as engine:
        batch = await engine.start(lab.task({"gate": "never"}))
        with pytest.raises(RetinueError, match="1,000,000"):
            await batch.steer("x" * 1_000_001)
        with pytest.raises(RetinueError, match=r"1,048,576|1 M"):
            await engine.workflow(source=" " * 2**20 + "return 1")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("tasks:\n" + "- prompt: Go\n" * 1_000_000, "10,000 tasks"),
        ("tasks: [{prompt: Go, tools: [" + ("[" + "a," * 1000 + "],") * 1100 + "]}]", "1,000,000 keys and values"),
        ("tasks: " + "[" * 5_000_000, "nest"),
        ("tasks: &all [*all]", "1,000,000 keys and values"),
    ],
    ids=["tasks", "values", "depth", "loop"],
)
def test_a_plan_that_is_too_large_is_refused_for_the_right_reason(lab, text, named):
    assert named in lab.cli("run", "--plan", lab.write("plan.yaml", text), status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "tasks:\n- prompt: Fix bug #12 but keep the API\n",
        "tasks:\r\n- prompt: Fix é bug # 12 but keep the API\r\n",
        "tasks:\n- prompt: Fix bug\n    #12 but keep the API\n",
        "tasks:\n- prompt: #12 is broken\n",
        "tasks:\n- prompt: #12 is broken\n    so mend it\n",
        "tasks:\n- prompt: Keep the\n\n    # of retries\n",
        "tasks:\n- id: &text Fix bug #12\n  prompt: *text\n",
        "brief: See #12\ntasks: [{prompt: Go}]\n",
    ],
)
def test_a_comment_that_may_be_the_rest_of_a_prompt_is_refused(lab, text):
    said = lab.cli("run", "--plan", lab.write("plan.yaml", text), status=2).stderr
    assert "in quotes" in said
    assert "line " in said


@pytest.mark.parametrize(
    "entry",
    ['"Fix bug #12" # why', "|\n    Fix bug #12", "Fix bug#12  # why", "Fix bug#12\n  #agent: scout\n  id: a #1"],
)
def test_a_quoted_prompt_and_a_plain_comment_are_fine(lab, entry):
    lab.cli("run", "--plan", lab.write("plan.yaml", f"tasks:\n- prompt: {entry}\n"))
    assert "#12" in lab.sent()
    assert "why" not in lab.sent()
