"""What any release has stored opens whole. Never change these files; add one for each release."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda path: path.stem)
async def test_it_is_read_and_resumed(lab, dump):
    (lab.home / "state").mkdir()
    with closing(sqlite3.connect(lab.home / "state/retinue.db")) as db:
        db.executescript(dump.read_text().replace("/project", str(lab.project)))
    lab.configure("retention.days = 100000")
    async with lab.open() as engine:
        runs = [engine.get(run.id) for run in engine.runs()]
        asking, team, workflow, landed, reviewed, read = runs
        assert [run.result().state for run in runs] == ["interrupted", *["completed"] * 5]
        assert workflow.result().result == "done"
        assert workflow.result().tasks[0].phase == "One"
        assert [task.landing for task in landed.result().tasks] == ["applied"] * 2
        assert reviewed.result()["review"].data == {"approved": True, "findings": []}
        assert b"def log_in" in read["task-1"].export()
        assert "Hello" in await team.report()
        assert sum(each.tasks for each in engine.stats("model")) == 9

        assert asking.result().tasks[0].question == "Which port?"
        await asking.answer("8080")
        await asking.resume()
        assert (await asking.wait()).state == "completed"
        assert lab.told() == ["8080"]
    assert lab.sql("SELECT title FROM todos") == [("Paint",)]
    assert lab.sql("SELECT objective FROM goals") == [("Ship",)]
