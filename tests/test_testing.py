import os

from retinue import Task
from retinue.testing import ScriptedModel, call


async def test_a_users_own_test(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_HOME", str(tmp_path / "real-home"))
    (tmp_path / "notes.txt").write_text("port = 8080")
    with ScriptedModel() as model:
        model.on("Which port", call("read", path="notes.txt"), {"echo": True})
        async with model.open(tmp_path) as engine:
            assert (await engine.run(Task("Which port do we use?"))).output == "port = 8080"
    assert os.listdir(tmp_path) == ["notes.txt"]
