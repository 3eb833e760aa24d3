"""Entries that several tasks add at one place in a list."""

import pytest

from retinue.testing import call

OLD = "# Log\n\n## 1.0\n\n- old\n"


async def both_write(lab, path, first, second):
    tasks = [lab.task(call("read", path=path), call("write", path=path, content=text)) for text in (first, second)]
    async with lab.open(repairs=0) as engine:
        return await (await engine.start(tasks, workspace="isolated")).wait()


def with_section(*entries):
    return OLD.replace("## 1.0", "## Next\n\n" + "".join(f"- {entry}\n" for entry in entries) + "\n## 1.0")


@pytest.mark.parametrize(
    ("path", "old", "first", "second", "merged"),
    [
        ("CHANGELOG.md", OLD, OLD + "- a\n", OLD + "- b\n", OLD + "- a\n- b\n"),
        ("docs/News.rst", OLD, with_section("a"), with_section("b"), with_section("a", "b")),
        ("CHANGES", "- old", "- old\n- a", "- old\n- b", "- old\n- a\n- b\n"),
        ("CHANGELOG.md", None, "# Log\n- a\n", "# Log\n- b\n", "# Log\n- a\n- b\n"),
        ("list", "x\n", "a\n  end\nx\n", "b\n  end\nx\n", "a\n  end\nb\n  end\nx\n"),
    ],
)
async def test_both_entries_land_in_task_order(lab, path, old, first, second, merged):
    lab.commit({".gitattributes": "list merge=union\n"} | ({path: old} if old else {}))
    result = await both_write(lab, path, first, second)
    assert [task.landing for task in result.tasks] == ["applied", "applied"]
    assert lab.read(path) == merged


@pytest.mark.parametrize(
    ("path", "first", "second"),
    [("CHANGELOG.md", "- a\n", "- b\n"), ("list", "- a\n", "- b\n"), ("history.py", "- old\na\n", "- old\nb\n")],
)
async def test_a_rewritten_line_and_an_ordinary_file_still_conflict(lab, path, first, second):
    lab.commit({".gitattributes": "list merge=union\n", path: "- old\n"})
    result = await both_write(lab, path, first, second)
    assert [task.landing for task in result.tasks] == ["applied", "conflict"]


@pytest.mark.parametrize(("undone", "left"), [("task-1", "- b\n"), ("task-2", "- a\n")])
async def test_either_entry_is_undone_by_itself(lab, undone, left):
    lab.commit({"CHANGELOG.md": OLD})
    result = await both_write(lab, "CHANGELOG.md", OLD + "- a\n", OLD + "- b\n")
    lab.cli("undo", result.id, "--task", undone)
    assert lab.read("CHANGELOG.md") == OLD + left
