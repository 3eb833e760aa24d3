"""A result names what its task destroyed, and says how to get that back."""

import re

import pytest
from lab import lines, replace, sh

from retinue.testing import call
from retinue.workspace.damage import is_wiped

GC = "git reflog expire --expire=now --all; git gc -q --prune=now"


@pytest.fixture
def repo(lab):
    lab.commit({"a": lines(), "b": lines(), ".gitignore": ".env\n"})
    lab.write("a", lines(l9="my own line"))
    lab.write("draft.md", "my own draft\n")
    lab.write(".env", "COLOUR=teal\n")
    return lab


def notes_on(result, word):
    return [note for note in result.notes if word in note]


@pytest.mark.parametrize(
    ("command", "wiped"),
    [
        ("git reset -q --hard", "a"),
        ("git checkout -q a; echo more >> a", "a"),
        ("git clean -qfdx", ".env, draft.md"),
        ("echo other words > draft.md", "draft.md"),
        ("git stash -q", "a"),
    ],
)
async def test_wiped_work_is_named(repo, command, wiped):
    result = await repo.run(sh(command))
    [note] = notes_on(result, "wiped")
    assert f"in {wiped}. `retinue undo {result.run}`" in note


@pytest.mark.parametrize(
    "step",
    [
        sh("sed -i s/own/better/ a draft.md"),
        sh("mkdir docs; mv draft.md docs"),
        sh("rm b"),
        sh("git add -A; git commit -qm all"),
        replace("a", "my own line", "<9>"),
    ],
)
async def test_ordinary_work_is_not_called_destruction(repo, step):
    assert (await repo.run(step)).notes == []


@pytest.mark.parametrize(
    ("committed", "before", "after", "expected"),
    [
        (b"a\nb\n", b"a\n", b"a\nb\n", True),
        (b"a\nb\n", b"a\n", b"a\nc\n", False),
        (b"x = 0\n", b"x = 1\n", b"x = 2\n", False),
        (None, b"def f():\n  return 1\n", b"def f():\r\n    return 1\r\n", False),
        (None, b"", None, False),
        (None, b"\0\1\2", None, True),
        (None, b"}{", None, True),
    ],
)
def test_the_line_between_editing_and_wiping(committed, before, after, expected):
    assert is_wiped(committed, before, after) == expected


@pytest.mark.parametrize(
    ("setup", "command", "named", "check"),
    [
        ("git commit -qam precious", "git reset -q --hard HEAD~1", "commits from main", "git log --branches"),
        (
            "git switch -qc side; git commit -qam precious; git switch -q -",
            "git branch -qD side",
            "side",
            "git log side",
        ),
        ("git stash -qm precious", "git stash clear", "the stash", "git log -g refs/stash"),
        ("git commit -qam precious; git tag v1", "git tag -d v1", "the tag v1", "git log v1"),
        ("git commit -qam precious", "rm -rf .git", "the branch main", "git log main"),
    ],
)
async def test_what_was_dropped_comes_back_by_the_command_in_the_note(repo, setup, command, named, check):
    repo.shell(setup)
    result = await repo.run(sh(f"{command}; if test -d .git; then {GC}; fi"))
    [note] = notes_on(result, "To get that back")
    assert named in note
    repo.cli("gc")
    repo.shell("git init -q -b other")
    repo.shell(note.partition("To get that back: ")[2])
    assert "precious" in repo.shell(check)


async def test_a_staged_version_that_is_in_no_file_is_saved(repo):
    repo.shell("echo only staged >> b; git add b; git show HEAD:b > b")
    [note] = notes_on(await repo.run(sh("git reset -q")), "staged")
    assert repo.read(f"{note.split()[-1]}/b") == lines() + "only staged\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (replace("b", "<3>", "first"), sh("git checkout -q b")),
        (sh("echo first > new"), sh("git clean -qf new")),
        (sh("echo first >> b; git commit -qm first b"), sh("git reset -q --keep HEAD~1")),
        (call("write", path="new", content="first\n"), call("write", path="new", content="other\n")),
    ],
)
@pytest.mark.parametrize("workspace", ["shared", "isolated"])
async def test_a_run_in_which_one_task_wiped_anothers_work_fails(repo, first, second, workspace):
    if workspace == "isolated" and "commit" in str(first):
        second = sh("git checkout -q b")
    async with repo.open() as engine:
        result = await engine.run([repo.task(first, workspace=workspace), repo.task(second)])
    assert result.state == "failed"
    assert [task.state for task in result.tasks] == ["completed", "failed"]
    assert "wiped the work of task-1" in result.reason
    repo.cli(*re.search(r"`retinue (undo \w+)`", result.reason)[1].split())
    assert any(b"first" in content for content, _ in repo.files().values())


async def test_a_job_that_wipes_a_running_teammates_work_fails_the_run(repo):
    careless = repo.prompt(sh("true"), sh("git checkout -q b") | {"gate": "careless"})
    parent = repo.task(
        call("task", name="job", task=careless),
        sh("echo first >> b") | {"gate": "parent"},
        {"text": "x", "gate": "end"},
    )
    async with repo.open() as engine:
        batch = await engine.start(parent, team=True)
        await repo.reaches("careless")
        repo.model.open_gate("parent")
        await repo.reaches("end")
        repo.model.open_gate("careless")
        await batch["task-1/job"].wait()
        repo.model.open_gate("end")
        result = await batch.wait()
    assert result.state == "failed"
    assert "job wiped the work of task-1 in b" in result.notes


async def test_a_later_task_may_change_an_earlier_ones_work(repo):
    tasks = [repo.task(replace("b", "<3>", "first")), repo.task(replace("b", "first", "<3>"), sh("mv draft.md moved"))]
    async with repo.open() as engine:
        assert (await engine.run(tasks)).state == "completed"


async def test_a_run_that_wiped_work_is_pruned_only_by_age(repo):
    careless = await repo.run(sh("rm draft.md"))
    await repo.run(sh("touch other"))
    repo.configure("retention.runs = 1")
    repo.cli("gc")
    repo.cli("undo", careless.run)
    assert repo.read("draft.md") == "my own draft\n"
