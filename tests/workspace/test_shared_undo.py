"""Whatever a task does in the user's own tree can be shown and taken back."""

import asyncio
import os
import shutil
import signal

import pytest
from lab import lines, replace, sh, wait_for

from retinue.testing import call
from retinue.workspace import scanning


@pytest.fixture
def repo(lab):
    """A project with every kind of uncommitted work."""
    lab.commit(
        {"a": lines(), "b": lines(), "dir/c": lines(), ".gitignore": ".env\nnode_modules/\ndata/\nlocal/\n*.bin\n"}
    )
    lab.write("a", lines(l9="MINE"))
    lab.write("draft.md", "my own draft\n")
    lab.write(os.fsdecode(b"odd \xff\n"), b"\0binary")
    lab.write("backend/.env", "SETTING=one\r\n").chmod(0o600)
    lab.write("local/run.sh", "echo local\n").chmod(0o755)
    (lab.project / "link").symlink_to("nowhere")
    return lab


@pytest.mark.parametrize(
    "command",
    [
        "git reset -q --hard; git clean -qfdx",
        "git stash -q --all",
        "rm -rf ./*",
        "find . -mindepth 1 -delete",
        "rm -rf .git; git init -q; rm a b",
        "sed -i s/1/one/ a b backend/.env; chmod +x b; mv dir moved",
        "rm -r dir b; echo x > dir; mkdir b; echo x > b/x; ln -sf a link",
        "git add -A; git commit -qm all; git rm -qr dir a; git commit -qm less",
        "(sleep 0.1; echo late > b; touch done) >/dev/null 2>&1 &",
    ],
)
async def test_undo_restores_the_tree_exactly_and_apply_redoes_the_change(repo, command):
    before = repo.files()

    def wait_if_in_background():
        if command.endswith("&"):
            wait_for((repo.project / "done").exists)

    result = await repo.paused(sh(command), meanwhile=wait_if_in_background)
    after = repo.files()
    assert after != before
    repo.cli("undo", result.run)
    assert repo.files() == before
    repo.cli("apply", result.run)
    assert repo.files() == after


@pytest.mark.parametrize("setting", ["* text=auto", "* text eol=crlf", "draft.md filter=strip"])
async def test_what_git_would_convert_comes_back_byte_for_byte(repo, setting):
    repo.git("config", "filter.strip.clean", "grep -v output")
    repo.write(".gitattributes", setting)
    repo.write("draft.md", "mixed\r\nendings\noutput\n")
    before = repo.files()
    result = await repo.run(sh("rm draft.md a backend/.env"))
    repo.cli("undo", result.run)
    assert repo.files() == before


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_an_edit_that_git_overlooks_comes_back(repo, flag):
    repo.git("update-index", flag, "b")
    repo.write("b", "hidden edit\n")
    result = await repo.run(sh("git show HEAD:b > b"))
    repo.cli("undo", result.run)
    assert repo.read("b") == "hidden edit\n"


@pytest.mark.parametrize("command", ["cd inner; git reset -q --hard; echo two >> g", "rm -rf inner"])
async def test_work_inside_a_nested_repository_comes_back(repo, command):
    repo.shell("git init -q inner; cd inner; echo one > f; echo one > g; git add .; git commit -qm x; echo mine >> f")
    before = repo.files()
    result = await repo.run(sh(command))
    assert result.files == ["inner/f", "inner/g"]
    repo.cli("undo", result.run)
    assert repo.files() == before


async def test_the_diff_is_a_patch_of_just_its_change(repo):
    result = await repo.run(replace("a", "<2>", "tool"), sh("echo shell >> b"))
    patch = repo.cli("diff", result.run).stdout
    assert [line for line in patch.splitlines() if line in ("+tool", "+shell", "+MINE")] == ["+tool", "+shell"]
    repo.git("apply", "--check", "--reverse", str(repo.write(repo.folder / "patch", patch)))


@pytest.mark.parametrize("step", [replace("a", "<2>", "child"), sh("sed -i 's/<2>/child/' a")], ids=["tool", "shell"])
async def test_undo_keeps_what_the_user_did_while_the_task_worked_and_afterwards(repo, step):
    def work_meanwhile():
        repo.shell("sed -i 's/<5>/meanwhile/' a b; echo mine > new.md; rm draft.md")

    result = await repo.paused(sh("true"), step, meanwhile=work_meanwhile, then=[sh("touch made"), "done"])
    repo.shell("sed -i 's/<7>/later/' a")
    assert result.files == ["a", "made"]
    repo.cli("undo", result.run)
    assert repo.read("a") == lines(l5="meanwhile", l7="later", l9="MINE")
    assert repo.read("b") == lines(l5="meanwhile")
    assert [name for name in ("new.md", "draft.md", "made") if (repo.project / name).exists()] == ["new.md"]


async def test_an_edit_between_two_of_the_tasks_own_stays(repo):
    result = await repo.paused(
        replace("b", "<1>", "first"),
        meanwhile=lambda: repo.shell("sed -i 's/<5>/user/' b"),
        then=[replace("b", "<9>", "second")],
    )
    repo.cli("undo", result.run)
    assert repo.read("b") == lines(l5="user")


@pytest.mark.parametrize("command", ["git checkout -q b", "sh reset.sh", "sed -i s/3/three/ b"])
async def test_an_edit_made_while_the_model_thought_outlives_the_next_command(repo, command):
    repo.write("reset.sh", "git checkout -q b")
    typing = "sleep 0.05; sed -i 's/<1>/typed meanwhile/' b"
    result = await repo.paused(sh("true"), meanwhile=lambda: repo.shell(typing), then=[sh(command)])
    repo.cli("undo", result.run)
    assert repo.read("b") == lines(l1="typed meanwhile")


@pytest.mark.parametrize("last", [{"gate": "never"}, sh("touch ../home/.cache/in; sleep 60")], ids=["idle", "busy"])
def test_undo_after_a_kill_keeps_what_the_user_did_since(repo, last):
    before = repo.files()
    owner = repo.spawn("run", repo.prompt(sh("git checkout -q a; rm draft.md; echo x >> dir/c"), last))
    wait_for(lambda: repo.model.stats["at:never"] or (repo.folder / "home/.cache/in").exists())
    owner.kill()
    owner.wait()
    wait_for(lambda: next(repo.home.glob("state/runs/*/shell.lock")).stat().st_size)
    repo.shell("sleep 0.02; sed -i 's/<2>/after the kill/' a b")
    repo.cli("undo", repo.json("ls")[0]["id"])
    edited = {"a": lines(l2="after the kill", l9="MINE"), "b": lines(l2="after the kill")}
    assert repo.files() == before | {name: (text.encode(), before[name][1]) for name, text in edited.items()}
    assert list(repo.home.glob("state/tmp/*")) == []
    assert list(repo.home.glob("state/runs/*/tmp")) == []


def test_undo_after_a_power_cut_keeps_what_the_user_did_since(repo):
    owner = repo.spawn(
        "run", repo.prompt(sh("rm draft.md; echo x >> b; echo $PPID $$ > ../home/.cache/in; exec sleep 60"))
    )
    ids = repo.folder / "home/.cache/in"
    pids = wait_for(lambda: ids.exists() and ids.read_text().split())
    everything = [owner.pid, *map(int, pids)]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in everything:
            os.kill(pid, number)
    owner.wait()
    repo.shell("sleep 0.3; echo mine > new.md; git mv dir lib; git commit -qm renamed")
    repo.cli("undo", repo.json("ls")[0]["id"])
    assert repo.read("b") == lines()
    assert repo.read("draft.md") == "my own draft\n"
    assert [name for name in ("new.md", "lib", "dir") if (repo.project / name).exists()] == ["new.md", "lib"]


async def test_undo_after_a_failed_verify_brings_back_what_the_check_wiped(repo):
    before = repo.files()
    result = await repo.run(replace("b", "<1>", "x"), verify="sed -i s/x/y/ b; rm draft.md; git checkout a; false")
    assert result.state == "failed"
    repo.cli("undo", result.run)
    assert repo.files() == before


async def test_what_the_user_writes_during_verify_stays(repo):
    verify = "touch .git/begun; until test -e notes.md; do sleep 0.01; done"
    async with repo.open() as engine:
        batch = await engine.start(repo.task(replace("b", "<1>", "x"), verify=verify))
        await asyncio.to_thread(wait_for, (repo.project / ".git/begun").exists)
        repo.shell("echo more >> a; echo mine > notes.md")
        await batch.wait()
        await batch.undo()
    assert repo.read("a") == lines(l9="MINE") + "more\n"
    assert repo.read("b") == lines()
    assert repo.read("notes.md") == "mine\n"


async def test_a_folder_that_the_user_moves_in_stays(repo):
    repo.write(repo.folder / "photos/one.jpg", "the only copy")
    result = await repo.paused(sh("echo x >> b"), meanwhile=lambda: repo.shell("mv ../photos ."))
    repo.cli("undo", result.run)
    assert repo.read("photos/one.jpg") == "the only copy"


async def test_undo_refuses_while_the_work_is_stashed_or_another_run_writes(repo):
    result = await repo.run(replace("b", "<1>", "x"))
    repo.git("stash", "-q")
    assert "none of its changes are in the tree" in repo.cli("undo", result.run, status=1).stderr
    repo.git("stash", "pop", "-q")
    await repo.paused(sh("true"), meanwhile=lambda: repo.cli("undo", result.run, status=2))
    repo.cli("undo", result.run)
    assert repo.read("b") == lines()


async def test_a_resumed_task_is_undone_as_one_change(repo):
    before = repo.files()
    async with repo.open() as engine:
        batch = await engine.start(repo.task(sh("echo 1 >> b"), sh("echo 2 >> b; rm a") | {"gate": "go"}))
        await repo.reaches("go")
        await batch.interrupt()
        repo.model.open_gate("go")
        await batch.resume()
        await batch.wait()
        await batch.undo()
    assert repo.files() == before


async def test_outside_git_undo_covers_the_file_tools(repo):
    shutil.rmtree(repo.project / ".git")
    before = repo.files()
    result = await repo.run(replace("a", "<1>", "child"), call("write", path="new/file", content="x"))
    repo.shell("echo later >> a")
    assert "+child" in repo.cli("diff", result.run).stdout
    repo.cli("undo", result.run)
    assert repo.files() == before | {"a": (before["a"][0] + b"later\n", before["a"][1])}
    assert not (repo.project / ".git").exists()


async def test_what_was_too_large_to_record_is_named_and_never_deleted_by_undo(repo):
    for number in range(250):
        repo.write(f"data/{number}", "row")
    repo.write("node_modules/x/index.js", "code")
    repo.write("gone.bin", b"x" * 2**21)
    repo.write("shrunk.bin", b"x" * 2**21)
    result = await repo.run(sh("rm .gitignore gone.bin data/1*; echo small > shrunk.bin"))
    assert result.files == [".gitignore"]
    assert any("data, gone.bin, shrunk.bin, which `undo` cannot bring back" in note for note in result.notes)
    repo.cli("undo", result.run)
    assert all((repo.project / path).exists() for path in ("data/2", "node_modules/x/index.js", "shrunk.bin"))


async def test_undo_never_deletes_unrecorded_data_that_was_only_moved(repo):
    for number in range(250):
        repo.write(f"data/{number}", "row")
    repo.write("large.bin", b"x" * 2**21)
    result = await repo.run(sh("mv data dataset; cp large.bin large.bak; rm large.bin b"))
    repo.cli("undo", result.run)
    assert all((repo.project / path).exists() for path in ("dataset/2", "large.bak", "b"))


async def test_credentials_are_recorded_however_many_ignored_files_come_first(repo, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_IGNORED_FILES", 1)
    repo.write("a.bin", "first")
    result = await repo.run(sh("git clean -qfdX"))
    repo.cli("undo", result.run)
    assert (repo.project / "backend/.env").exists()


async def test_commands_that_overlap_each_own_the_files_that_they_name(repo):
    first = repo.task(sh("echo 1 > one; until test -e .git/end; do sleep 0.01; done"))
    second = repo.task(sh("echo 2 > two; until test -e o?e; do sleep 0.01; done"), sh("touch .git/end"))
    async with repo.open() as engine:
        result = await engine.run([first, second], team=True)
    assert [task.files for task in result.tasks] == [["one"], ["two"]]


async def test_outside_git_a_file_that_the_task_wrote_and_removed_is_not_missed(repo):
    shutil.rmtree(repo.project / ".git")
    result = await repo.run(call("write", path="scratch", content="x"), sh("rm scratch"))
    assert result.state == "completed"
    assert result.files == []


async def test_an_ignored_file_that_changed_again_does_not_block_the_rest(repo):
    repo.write("dev.bin", b"\0first")
    result = await repo.run(sh("printf '\\0second' > dev.bin; rm draft.md"))
    repo.write("dev.bin", b"\0third")
    assert "dev.bin changed again" in repo.cli("undo", result.run).stderr
    assert repo.read("draft.md") == "my own draft\n"
    assert repo.read("dev.bin") == "\0third"


async def test_an_undo_that_conflicts_says_where_the_copies_are(repo):
    result = await repo.run(sh("git checkout -q a"))
    repo.write("a", lines(l9="retyped"))
    folder = repo.cli("undo", result.run, status=1).stderr.split()[-1]
    assert repo.read(f"{folder}/a") == lines(l9="MINE")


async def test_writers_that_work_together_each_own_their_change(repo):
    first = repo.task(sh("echo 1 >> b"), sh("echo 1 > one") | {"gate": "second"})
    second = repo.task(sh("rm dir/c; echo 2 > two") | {"gate": "first"})
    async with repo.open() as engine:
        batch = await engine.start([first, second], team=True)
        await repo.reaches("second")
        repo.model.open_gate("first")
        await batch["task-2"].wait()
        repo.model.open_gate("second")
        result = await batch.wait()
        assert [task.files for task in result.tasks] == [["b", "one"], ["dir/c", "two"]]
        await batch["task-1"].undo()
    assert [name for name in ("one", "two", "dir/c") if (repo.project / name).exists()] == ["two"]


async def test_nested_jobs_are_shown_and_undone_in_reverse_order_of_landing(repo):
    jobs = [
        {"name": "late", "task": repo.prompt(sh("true") | {"gate": "late"}, replace("b", "early", "late"))},
        {"name": "early", "task": repo.prompt(replace("b", "<1>", "early")), "workspace": "isolated"},
    ]
    before = repo.files()
    async with repo.open() as engine:
        batch = await engine.start(repo.task(call("task", tasks=jobs)), team=True)
        await repo.reaches("late")
        await batch["task-1/early"].wait()
        repo.model.open_gate("late")
        await batch.wait()
        patch = await batch.diff()
        assert patch.index(b"+early") < patch.index(b"+late")
        assert await batch.undo() == ["task-1/early", "task-1/late"]
        assert repo.files() == before
        assert await batch.apply() == {"task-1/early": None, "task-1/late": None}
    assert repo.read("b") == lines(l1="late")


async def test_a_task_that_cannot_be_recorded_changes_nothing(repo):
    repo.write(repo.home / "state/recordings", "in the way")
    result = await repo.run(sh("rm draft.md"))
    assert (repo.project / "draft.md").exists()
    assert "could not be recorded" in repo.told()[0]
    assert "could not be recorded" in result.notes[0]
