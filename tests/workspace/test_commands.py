"""A command that is taken only to read is not recorded, so that answer must never be wrong."""

import pytest

from retinue.workspace.commands import only_reads


@pytest.mark.parametrize(
    "command",
    ["ls -la", "cd src && grep -rn 'a b' . 2>/dev/null | head", "sed -n '1,20p' a.py", "git diff HEAD~1 2>&1; pwd"],
)
def test_plain_reading_is_recognised(command):
    assert only_reads(command)


@pytest.mark.parametrize(
    "command",
    [
        "",
        "cat a > b",
        "cat a >/dev/null.txt",
        "ls\nrm a",
        "ls & rm a",
        "ls || make",
        "echo $(rm a)",
        "echo `rm a`",
        "cat <(rm a)",
        "find . -delete",
        "find . -exec rm {} +",
        "git diff --output=a",
        "sed -n '1p;w b' a",
        "sed -n 1p -i a",
        "lsof",
    ],
)
def test_anything_else_may_write(command):
    assert not only_reads(command)
