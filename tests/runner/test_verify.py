import pytest
from lab import lines, replace, sh, until

from retinue import RetinueError, Task
from retinue.testing import call


@pytest.fixture
def repo(lab):
    lab.commit({"a": lines(), "b": lines()})
    return lab


async def test_changes_that_pass_alone_and_fail_together_are_caught(repo):
    check = "! { test -e one && test -e two; }"
    async with repo.open() as engine:
        result = await engine.run(
            [repo.task(sh(f"touch {n}"), verify=check) for n in ("one", "two")], workspace="isolated"
        )
    first, second = result.tasks
    assert first.landing == "applied"
    assert second.state == "failed"
    assert second.landing == "rejected"
    assert second.files == ["two"]
    assert check in second.reason
    assert second.turns == 3
    assert not (repo.project / "two").exists()
    assert "two" in repo.read(second.patch)
    assert repo.read(f"{second.checkout}/two") == ""


@pytest.mark.parametrize("workspace", ["shared", "scratch", "isolated"])
async def test_a_failure_goes_back_to_the_same_agent(repo, workspace):
    steps = replace("a", "<5>", "wrong"), "done", replace("a", "wrong", "right"), "repaired"
    result = await repo.run(
        *steps, workspace=workspace, verify="touch residue; grep right a || { echo NOT RIGHT; exit 1; }"
    )
    assert result.state == "completed"
    assert result.output == "repaired"
    assert result.files == ["a"]
    assert "NOT RIGHT" in repo.model.requests[2]["messages"][-1]["content"]
    assert ("right" in repo.read("a")) == (workspace != "scratch")
    assert (repo.project / "residue").exists() == (workspace == "shared")


async def test_where_the_command_comes_from(repo):
    repo.write(".retinue/config.toml", 'verify = "echo PROJECT; false"\nrepairs = 0')
    repo.profile("own", "verify: echo PROFILE; false")
    repo.cli("trust")
    assert "PROJECT" in (await repo.run("ok", workspace="isolated")).reason
    assert repo.model.stats["requests"] == 1
    assert "PROFILE" in (await repo.run("ok", agent="own")).reason
    assert "TASK" in (await repo.run("ok", agent="own", verify="echo TASK; false")).reason
    assert (await repo.run("ok", agent="explore")).state == "completed"
    assert (await repo.run("ok", verify="")).state == "completed"


async def test_a_command_that_hangs_is_a_failure(repo):
    repo.configure("verify_seconds = 0.2\nrepairs = 0")
    assert "Timed out" in (await repo.run(sh("touch x"), workspace="isolated", verify="sleep 600")).reason


@pytest.mark.parametrize(("edited", "landing"), [("a", "applied"), ("breaks", "rejected")])
async def test_an_edit_during_the_check_is_checked_too(repo, edited, landing):
    check = f"test ! -e breaks && until [ -e {repo.folder}/go ]; do sleep 0.01; done"
    async with repo.open() as engine:
        batch = await engine.start(repo.task(replace("a", "<5>", "child"), workspace="isolated", verify=check))
        await until(lambda: (batch.result().tasks[0].reason or "").startswith("verify"))
        repo.write(edited, lines(l1="user"))
        repo.write(repo.folder / "go", "")
        assert (await batch.wait()).tasks[0].landing == landing
    assert repo.read("a") == (lines(l1="user", l5="child") if landing == "applied" else lines())


async def test_the_first_attempt_to_pass_lands_and_all_are_counted(repo):
    scripts = {
        "idle": ["nothing to do"],
        "bad": [sh("echo bad > out")],
        "slow": [sh("echo slow > out"), {"gate": "never"}],
        "good": [sh("echo good > out"), {"text": "the winner", "gate": "g"}],
    }
    for name, steps in scripts.items():
        repo.model.on("Go", *steps, model=name)
    async with repo.open() as engine:
        batch = await engine.start(
            [
                Task("Go", id="t", attempts=[f"lab/{name}" for name in scripts], verify="! grep bad out"),
                Task("Next", depends_on=["t"]),
            ]
        )
        await until(
            lambda: engine.get(f"{batch.id}/t/attempt-2").result().state == "failed" and repo.model.stats["at:never"]
        )
        repo.model.open_gate("g")
        result = (await batch.wait()).check()
    task = result["t"]
    assert task.output == "the winner"
    assert task.model == "lab/good"
    assert task.landing == "applied"
    assert task.files == ["out"]
    assert repo.read("out") == "good\n"
    assert repo.held() == []
    assert "the winner" in repo.model.requests[-1]["messages"][1]["content"]
    assert result.usage.input == repo.model.stats["input"]
    assert repo.git("for-each-ref", "refs/retinue") == ""


def test_only_one_of_several_passing_attempts_lands(repo):
    result = repo.json("run", "--attempts", 3, "--verify", "true", repo.task(sh("touch made-$$")).prompt)
    assert len(list(repo.project.glob("made-*"))) == 1
    assert result["tasks"][0]["landing"] == "applied"
    assert repo.held() == []
    repo.cli("undo", result["id"], "--task", "task-1")
    assert not list(repo.project.glob("made-*"))


async def test_when_no_attempt_passes_their_work_is_kept(repo):
    result = await repo.run(call("write", path="x", content="x"), attempts=2, verify="false")
    assert result.state == "failed"
    assert result.landing == "rejected"
    assert "no attempt passed" in result.reason
    with pytest.raises(RetinueError, match="own checkout"):
        await repo.run("x", attempts=2, workspace="shared")
