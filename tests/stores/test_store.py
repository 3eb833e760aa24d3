import json

import pytest
from lab import wait_for

from retinue import RetinueError
from retinue.testing import call


def test_a_killed_owner_leaves_every_turn_and_an_interrupted_run(lab):
    owner = lab.spawn(
        "run", "--agent", "explore", lab.task("quick").prompt, lab.task(call("ls"), {"gate": "never"}).prompt
    )
    wait_for(lambda: lab.model.stats["at:never"] and ("completed",) in lab.sql("SELECT state FROM runs"))
    [run] = lab.json("ls")
    assert run["state"] == "running"
    owner.kill()
    owner.wait()
    shown = lab.json("show", run["id"][:6])
    assert [shown["state"], *(task["state"] for task in shown["tasks"])] == ["interrupted", "completed", "interrupted"]
    assert shown["usage"]["input"] == lab.model.stats["input"]
    rows = lab.sql(f"SELECT body FROM messages WHERE run = '{shown['tasks'][1]['run']}' ORDER BY seq")
    assert [json.loads(body)["role"] for (body,) in rows] == ["user", "assistant", "tool"]


def test_processes_that_start_together_share_a_new_private_store(lab):
    for process in [lab.spawn("run", "--agent", "explore", "Go") for _ in range(6)]:
        assert process.communicate()[0] == "done\n"
    assert len(lab.json("ls")) == 6
    assert lab.sql("PRAGMA journal_mode") == [("wal",)]
    assert (lab.home / "state").stat().st_mode & 0o077 == 0
    assert (lab.home / "state/retinue.db").stat().st_mode & 0o077 == 0


def test_a_newer_or_corrupt_store_is_named_and_left_alone(lab):
    lab.cli("run", "Go")
    lab.sql("PRAGMA user_version = 999")
    assert "newer Retinue" in lab.cli("run", "Go", status=2).stderr
    store = lab.write(lab.home / "state/retinue.db", "not a database, but somebody's file")
    assert "move it aside" in lab.cli("ls", status=2).stderr
    assert store.read_text().startswith("not a database")


def test_a_profile_is_described_without_a_store(lab):
    assert "lab/scripted" in lab.cli("agents", "task").stdout
    assert not (lab.home / "state/retinue.db").exists()


async def test_a_closed_engine_says_so(lab):
    async with lab.open() as engine:
        await engine.run(lab.task("ok"))
    with pytest.raises(RetinueError, match="this engine is closed"):
        await engine.start(lab.task("ok"))
