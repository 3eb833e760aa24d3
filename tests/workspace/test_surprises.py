"""What agents and projects really do, that a plain diff of two trees gets wrong."""

import os

import pytest
from lab import lines, replace, sh, until

from retinue import Task
from retinue.testing import call


def write(path, content="x"):
    return call("write", path=path, content=content)


@pytest.mark.parametrize(
    "move", ["git checkout -qb fix main", "git reset -q --hard main", "git reset -q main", "git commit -q --amend -m x"]
)
async def test_a_child_that_moves_its_head_does_not_delete_uncommitted_work(lab, move):
    lab.commit({"a": lines()})
    lab.write("a", lines(l1="user"))
    lab.write("notes", "mine")
    assert (await lab.isolated(sh(f"{move}; sed -i s/.9./child/ a"))).files == ["a"]
    assert lab.read("a") == lines(l1="user", l9="child")
    assert lab.read("notes") == "mine"


async def test_what_a_filter_keeps_out_of_git_is_not_lost(lab):
    lab.git("config", "filter.strip.clean", "sed /^OUTPUT/d")
    lab.commit({".gitattributes": "*.nb filter=strip\n", "x.nb": lines()})
    lab.write("x.nb", lines() + "OUTPUT of three hours\n")
    result = await lab.isolated(replace("x.nb", "<1>", "one"))
    assert result.landing == "kept"
    assert '"strip"' in result.reason
    assert "OUTPUT" in lab.read("x.nb")
    lab.write("x.nb", lines())
    lab.cli("apply", result.run)
    assert lab.read("x.nb") == lines(l1="one")


async def test_markers_never_land_and_half_resolved_work_is_not_dropped(lab):
    lab.commit({"a": lines()})
    result = await lab.isolated(
        replace("a", "<1>", "child"), meanwhile=lambda: lab.write("a", lines(l1="user")), then=[sh("git mv a b"), "ok"]
    )
    assert result.landing == "conflict"
    lab.write("a", lines())
    assert "still in conflict" in lab.cli("apply", result.run, status=1).stderr
    assert os.path.exists(f"{result.checkout}/b")


async def test_a_move_into_an_ignored_folder_lands_whole_and_the_rest_is_named(lab):
    lab.commit({".gitignore": "lib/\nout/\n"})
    lab.write("u.py", "untracked")
    result = await lab.isolated(sh("mkdir lib out; mv u.py lib; touch out/built"))
    assert result.files == ["lib/u.py", "u.py"]
    assert result.notes == ["not part of its work, because Git ignores them: out"]


async def test_an_ignored_file_that_landed_is_seen_by_what_follows(lab):
    lab.commit({".gitignore": "lib/\n"})
    tasks = [
        lab.task(write("lib/x", "landed")),
        lab.task(write("z"), "ok", "ok", verify="test ! -e lib/x"),
        lab.task(sh("cat lib/x"), {"echo": True}, depends_on=["task-1"]),
    ]
    async with lab.open() as engine:
        result = await engine.run(tasks, workspace="isolated")
    assert result.tasks[1].landing == "rejected"
    assert result.tasks[2].output == "landed"


async def test_private_files_stay_private(lab):
    lab.commit({"a": "a"})
    lab.write("key", "secret").chmod(0o600)
    await lab.isolated(sh("mv key moved; umask 077; echo t > token"))
    assert [lab.files()[name][1] for name in ("moved", "token")] == [0o600, 0o600]


async def test_an_idle_attempt_does_not_hide_a_failed_one(lab):
    lab.commit({"a": "a"})
    lab.model.on("Try", "I could not", model="idle")
    lab.model.on("Try", write("bad"), "ok", "ok", model="busy")
    async with lab.open() as engine:
        result = await engine.run(Task("Try", attempts=["lab/idle", "lab/busy"], verify="test ! -e bad"))
    assert result.state == "failed"
    assert result.landing == "rejected"


async def test_copy_fills_a_folder_that_has_a_tracked_file(lab):
    lab.configure('workspace = { copy = ["data"] }')
    lab.commit({".gitignore": "data/*\n!data/.keep\n", "data/.keep": "", "data/sub/big": "here"})
    await lab.isolated(sh("cat data/sub/big"))
    assert lab.told() == ["here"]


async def test_an_active_environment_among_the_caches_cannot_be_written(lab):
    lab.commit({"a": "a"})
    venv = lab.write(lab.folder / "home/.cache/poetry/venv/pyvenv.cfg", "").parent
    other = lab.write(lab.folder / "home/.cache/pip/old", "").parent
    lab.env["PATH"] = f"{venv}/bin:{lab.env['PATH']}"
    await lab.isolated(sh(f"touch {other}/new; echo x > {venv}/editable.pth"))
    assert (other / "new").exists()
    assert not (venv / "editable.pth").exists()


@pytest.mark.parametrize("more", [write("second"), call("ls")])
async def test_work_applied_before_a_resume_can_still_be_undone(lab, more):
    lab.commit({"a": "a"})
    async with lab.open() as engine:
        batch = await engine.start(lab.task(write("first"), more | {"gate": "hold"}, workspace="isolated"))
        await until(lambda: lab.model.stats["at:hold"])
        await batch.interrupt()
        await batch.apply()
        await batch.resume()
        lab.model.open_gate("hold")
        assert (await batch.wait()).tasks[0].landing == "applied"
        await batch.undo()
    assert list(lab.files()) == ["a"]


@pytest.mark.parametrize("driver", ["true", "cp %B %A"])
@pytest.mark.parametrize(("line", "landing"), [(9, "applied"), (1, "conflict")])
async def test_a_merge_driver_that_keeps_one_side_drops_no_edit(lab, driver, line, landing):
    lab.git("config", "merge.ours.driver", driver)
    lab.commit({".gitattributes": "a merge=ours", "a": lines()})
    edit = replace("a", f"<{line}>", "child")
    then = [sh("echo more >> a"), "ok"]
    result = await lab.isolated(edit, meanwhile=lambda: lab.write("a", lines(l1="user")), then=then)
    assert result.landing == landing
    assert lab.read("a") == lines(**{f"l{line}": "child", "l1": "user"})


async def test_the_large_files_of_a_childs_commits_are_kept(lab):
    lab.commit()
    store = "mkdir -p .git/lfs/objects/ab/cd; echo large > .git/lfs/objects/ab/cd/abcd"
    await lab.isolated(sh(f"{store}; echo pointer > big; git add big; git commit -qm big"))
    assert lab.read(".git/lfs/objects/ab/cd/abcd") == "large\n"


async def test_a_queued_task_outlives_the_pruning_of_its_batchs_snapshot(lab):
    lab.commit()
    lab.write("notes", "mine")
    tasks = [lab.task("Nothing to do.", workspace="isolated"), lab.task({"text": "", "gate": "hold"}, "ok")]
    tasks += [lab.task(sh("cp notes copy"), workspace="isolated")]
    async with lab.open(max_concurrent=1) as engine:
        batch = await engine.start(tasks)
        await until(lambda: lab.model.stats["at:hold"] and batch.result().tasks[0].state.settled)
        lab.git("gc", "-q", "--prune=now")
        lab.model.open_gate("hold")
        (await batch.wait()).check()
    assert lab.read("copy") == "mine"
