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
    os.truncate(lab.write("huge.jsonl", ""), 2**28 + 1), lab.write(".gitignore", "*.jsonl"), lab.commit()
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
