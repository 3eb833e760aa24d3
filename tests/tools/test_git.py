import os

from lab import calls

from retinue.testing import call


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_reads_history_and_changes(lab):
    lab.commit({"a": "one\n"})
    lab.write("a", "two\n")
    commands = (
        ["log", "-n", "1", "--format=%s"],
        "git diff --stat HEAD",
        ["show", "HEAD:a"],
        ["status", "-s"],
        ["blame", "-L1,1", "a"],
    )
    await lab.run(calls(*(call("git", args=args) for args in commands)), agent="reviewer")
    log, diff, show, status, blame = lab.told()
    assert log == "work\n"
    assert show == "one\n"
    assert status == " M a\n"
    assert "1 file changed" in diff
    assert "two" in blame


async def test_refuses_whatever_could_write_run_or_reach_outside(lab):
    lab.commit({"a": "one\n"})
    outside = str(lab.write(lab.folder / "outside", "hidden"))
    refused = [
        "commit -am x",
        "-c core.pager=id log",
        "diff --output=x",
        "diff --outp=x",
        "log -S -- --output=x",
        "diff --ext-diff",
        "show --textconv",
        "log --show-signature",
        "log --format=%G?",
        "status --help",
        f"diff --no-index {outside} a",
        f"diff {outside} a",
        f"diff -O{outside}",
        f"blame --contents {outside} a",
        f"blame -S {outside} a",
    ]
    await lab.run(calls(*(call("git", args=args) for args in refused)), agent="explore")
    assert [args for args, text in zip(refused, lab.told(), strict=True) if not text.startswith("Refused")] == []


async def test_settings_start_no_program_and_nothing_is_written(lab):
    lab.commit({"a": "one\n", "same": "x\n", ".gitattributes": "* diff=d filter=f\n"})
    program = lab.write(lab.folder / "program", f"#!/bin/sh\ntouch {lab.project}/ran\n")
    program.chmod(0o755)
    lab.git("config", "core.fsmonitor", str(program))
    for name in "core.pager", "diff.external", "diff.d.textconv", "diff.d.command", "filter.f.clean":
        lab.git("config", name, str(program))
    lab.git("config", "filter.f.required", "true")
    (lab.project / ".git/hooks/post-index-change").symlink_to(program)
    lab.write("a", "two\n")
    os.utime(lab.project / "same", (1, 1))
    before = everything(lab.project)
    commands = "diff", "diff --name-only", "status -v", "status", "log -p", "show", "blame a"
    await lab.run(calls(*(call("git", args=args) for args in commands), call("grep", pattern="two")), agent="explore")
    assert "+two" in lab.told()[0]
    assert lab.told()[1] == "a\n"
    assert everything(lab.project) == before


async def test_settings_from_the_environment_count_but_colours_do_not(lab):
    lab.commit({"a": "one\n"})
    lab.write("a", "two\n")
    lab.git("config", "color.diff", "always")
    lab.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "diff.noprefix", "GIT_CONFIG_VALUE_0": "true"}
    await lab.run(call("git", args=["diff"]), agent="reviewer")
    assert lab.told()[0].startswith("diff --git a a\n")
