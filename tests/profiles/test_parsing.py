from pathlib import Path

import pytest

from retinue import Limits, RetinueError
from retinue.profiles.parsing import parse_profile
from retinue.tools.toolbox import DEFAULT_TOOLS


def parse(front):
    return parse_profile(f"---\n{front}\n---\nBody\n\n---\nMore\n", Path("stem.md"))


@pytest.mark.parametrize(
    "front",
    [
        "tools: read, find, edit",
        "description: text\ntools\uff1aread\uff0cfind, edit",
        "tools: {read: yes, find: on, edit: true, bash: no}",
        "tools: Read Glob MultiEdit # a comment",
        "Tools: [read_file, 'glob', replace]",
        'tools: "read,find,edit"',
        "tools:\n- read\n- find\n\n- edit",
        "tools:\n\t- read\n\t- find\n\t- edit",
        "tools: [\n  read, find,\n  edit\n]",
        "tools:\n  read: true\n  glob: true\n  edit: true\n  bash: false",
        "tools:read,\n  find, edit",
        "  name: x\n  allowed-tools: read, find, edit",
        "disallowedTools: Bash(rm:*), Write, grep, ls, git",
        "tools: {read: true, find: true, edit: true, write: false}",
        "tools: read, find, edit, bash\ncapabilityCeiling: write",
        "description: Use when: the user says 'x: y'\ntools: read, find, edit",
        'description: Examples:\n<example>\nuser: "do it"\nassistant: "I will"\n</example>\ntools: read, find, edit',
        'description: "unclosed\ntools: read, find, edit',
        "description: text\n tools: read, find, edit",
        "description: |\n  tools: bash\nhooks:\n  tools: bash\ntools: read, find, edit",
    ],
)
def test_the_same_tools_however_they_are_written(front):
    assert parse(front).tools == ("read", "find", "edit")


def test_defaults_and_none():
    profile = parse("color: blue")
    assert profile.name == "stem"
    assert profile.tools == DEFAULT_TOOLS
    assert profile.prompt == "Body\n\n---\nMore"
    assert parse("tools: []").tools == ()
    assert parse("tools:").tools == ()


def test_unknown_tools_grant_nothing():
    profile = parse("tools: WebSearch, Bash(git status:*), read")
    assert profile.tools == ("read",)
    assert profile.unknown_tools == ("WebSearch", "Bash(git status:*)")


def test_the_keys_of_every_spec():
    profile = parse(
        "name: 审阅\ndescription: >\n  Two\n  lines\nmodel: [a/b, sonnet]\nthinkingLevel: off\nmaxTurns: 7\n"
        "max_tool_calls: 8\ntimeoutSecs: 9\nisolation: worktree\nskills: []\nextensions: []\nautoloadSkills: x, y"
    )
    assert profile.name == "审阅"
    assert profile.description == "Two lines"
    assert profile.models == ("a/b", "sonnet")
    assert profile.thinking == "off"
    assert profile.workspace == "isolated"
    assert profile.loaded_skills == ("x", "y")
    assert profile.limits == Limits(max_turns=7, max_tool_calls=8, timeout_seconds=9)


@pytest.mark.parametrize(
    "front",
    ["tools: [read", "tool: read", "tools = read", "name: x\ntools read", "tools: read\ntools: bash", "maxTurns: many",
     "capabilityCeiling: reed", "description: x\ntools = read", "tools: {read: maybe}",
     "tools: all except bash", "tools: *, -bash", "disallowedTools: Wrte"],
)  # fmt: skip
def test_a_limit_that_cannot_be_read_is_never_dropped(front):
    with pytest.raises(RetinueError):
        parse(front)
