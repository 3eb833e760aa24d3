"""`diff`, `apply`, `undo`, `discard` and `gc`."""

import shutil

import pytest
from lab import lines, replace, sh, wait_for

from retinue.testing import call


@pytest.fixture
def repo(lab):
    lab.commit({"a": lines(), "b": lines()})
    return lab


def run_two(repo, *options, status=0):
    prompts = (repo.task(replace(name, "<5>", "child")).prompt for name in "ab")
    return repo.json("run", "--workspace", "isolated", *options, *prompts, status=status)["id"]


def landings(repo, run):
    return [task["landing"] for task in repo.json("show", run)["tasks"]]


def test_undo_keeps_later_edits_and_apply_redoes(repo):
    run = run_two(repo)
    assert (
        repo.cli("diff", run).stdout.count("+child") == 2
        and "a/a" not in repo.cli("diff", run, "--task", "task-2").stdout
    )
    repo.write("a", lines(l1="later", l5="child"))
    repo.cli("undo", run)
    assert (repo.read("a"), repo.read("b"), landings(repo, run)) == (lines(l1="later"), lines(), ["kept", "kept"])
    assert "no landed work" in repo.cli("undo", run, status=2).stderr
    repo.cli("apply", run, "--task", "task-1")
    assert (repo.read("a"), landings(repo, run)) == (lines(l1="later", l5="child"), ["applied", "kept"])


def test_undo_refuses_whole(repo):
    run = run_two(repo)
    repo.write("a", lines(l5="child, then user"))
    before = repo.files()
    assert "nothing was undone" in repo.cli("undo", run, status=1).stderr
    assert repo.files() == before and landings(repo, run) == ["applied", "applied"]


def test_the_diff_of_rejected_work_is_a_patch_and_discard_removes_it(repo):
    run = run_two(repo, "--verify", "false", status=1)
    repo.write(repo.folder / "p", repo.cli("diff", run).stdout), repo.git("apply", "--check", str(repo.folder / "p"))
    repo.write("a", lines(l5="user"))
    assert "task-1: not applied: it conflicts" in repo.cli("apply", run, "--task", "task-1", status=1).stderr
    repo.cli("apply", run, "--task", "task-2")
    repo.cli("discard", run)
    assert landings(repo, run) == ["discarded", "applied"] and repo.held() == []
    assert repo.git("for-each-ref", "refs/retinue") == ""


def test_discard_removes_a_kept_branch_even_if_the_repository_is_gone(repo):
    repo.cli("discard", run_two(repo, "--keep"))
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    run = run_two(repo, "--verify", "false", status=1)
    shutil.rmtree(repo.project / ".git")
    repo.cli("discard", run)
    assert repo.held() == []


def test_gc_saves_unlanded_work_under_its_ref_first(repo):
    task = repo.json("show", run_two(repo, "--verify", "false", status=1))["tasks"][0]
    repo.write(f"{task['checkout']}/by-hand", "x")
    repo.cli("gc")
    assert not list(repo.home.glob("state/workspaces/*/*")) and repo.git("show", f"{task['ref']}:by-hand") == "x"
    repo.git("gc", "-q", "--prune=now"), repo.cli("apply", task["run"])
    assert (repo.read("a"), repo.read("by-hand")) == (lines(l5="child"), "x")


@pytest.mark.parametrize("workspace", ["shared", "isolated"])
def test_a_killed_runs_work_is_found_and_kept(repo, workspace):
    task = repo.task(sh("echo x > by-shell"), call("write", path="by-tool", content="x"), {"gate": "never"})
    owner = repo.spawn("run", "--workspace", workspace, task.prompt)
    wait_for(lambda: repo.model.stats["at:never"])
    run = repo.json("ls")[0]["id"]
    assert "still running" in repo.cli("apply", run, status=2).stderr
    owner.kill(), owner.wait()
    assert repo.json("show", run)["tasks"][0]["files"] == ["by-shell", "by-tool"]
    if workspace == "isolated":
        assert "is interrupted" in repo.cli("gc").stdout
        repo.cli("apply", run)
    assert repo.read("by-shell") == "x\n"
