import shutil

import pytest
from lab import calls, sh

from retinue.processes import confinement
from retinue.testing import call


@pytest.fixture(params=["native", pytest.param("bubblewrap", marks=pytest.mark.integration)])
def repo(lab, request, monkeypatch):
    if request.param == "bubblewrap" and shutil.which("bwrap"):
        monkeypatch.setattr(confinement, "method", lambda: "bubblewrap")
    elif request.param == "bubblewrap" or confinement.method() is None:
        pytest.skip("this system cannot confine a shell that way")
    lab.commit({"a": "a\n"})
    return lab


@pytest.mark.parametrize("workspace", ["isolated", "scratch"])
async def test_a_child_cannot_write_to_the_source_or_the_state(repo, workspace):
    repo.configure(f'allowed_dirs = ["{repo.folder}"]')
    before, source = repo.files(), repo.project
    tools = [
        call("write", path=str(path), content="x")
        for path in (source / "a", repo.home / "state/x", repo.home / "config.toml")
    ]
    commands = [
        f"echo x > {source}/a",
        f"touch {source}/new",
        f"rm {source}/a",
        f"mv {source} {source}-2",
        f"ln {source}/a hard",
    ]
    commands += [f"git -C {source} branch x", f"ln -s {source}/a soft.tmp; trap 'rm soft.tmp' EXIT; echo x > soft.tmp"]
    commands += [f"echo x >> {repo.home}/state/retinue.db", "echo x >> ~/.gitconfig"]
    result = await repo.run(calls(*tools, *map(sh, commands)), workspace=workspace, verify=f"! touch {source}/verified")
    assert [text for text in repo.told() if "Refused" not in text and "Exit status" not in text] == []
    assert repo.files() == before and result.state == "completed" and result.notes == []


async def test_temporary_files_caches_and_git_keep_working(repo):
    script = "f=$(mktemp); echo x > $f; mv $f moved; mkdir -p ~/.cache/pip; touch ~/.cache/pip/x"
    script += "; git add -A; git commit -qm x >/dev/null"
    result = await repo.run(sh(script), workspace="isolated")
    assert repo.told() == ["(no output)"] and result.files == ["moved"]


async def test_a_childs_git_settings_start_nothing_outside_its_confinement(repo):
    trap = f"touch {repo.project}/escaped"
    settings = "; ".join(
        f"git config {name} '{trap}'" for name in ("core.fsmonitor", "filter.x.clean", "core.alternateRefsCommand")
    )
    for workspace in "isolated", "scratch":
        await repo.run(
            sh(f"git commit -qm x --allow-empty; echo '* filter=x' > .gitattributes; {settings}"), workspace=workspace
        )
        assert not (repo.project / "escaped").exists()


async def test_sandbox_confines_shared_children_and_a_project_cannot_turn_it_off(repo):
    repo.configure("sandbox = true"), repo.write(".retinue/config.toml", "sandbox = false"), repo.cli("trust")
    await repo.run(calls(sh("touch inside; git add inside; git commit -qm x"), sh(f"touch {repo.folder}/outside")))
    assert (
        (repo.project / "inside").exists()
        and repo.told()[0] == "(no output)"
        and not (repo.folder / "outside").exists()
    )


async def test_a_shell_that_cannot_be_confined_is_named(lab, monkeypatch):
    monkeypatch.setattr(confinement, "method", lambda: None)
    assert "not confined" in (await lab.run(sh("true"), workspace="isolated")).notes[0]
