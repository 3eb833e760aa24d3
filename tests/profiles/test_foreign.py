from pathlib import Path

import pytest

from retinue import RetinueError
from retinue.profiles.parsing import parse_profile

READING = ("read", "grep", "find", "ls", "git")
CODEX = 'name = "auditor"\nmodel = "gpt-5.4"\nmodel_reasoning_effort = "high"\ndeveloper_instructions = "Audit."\n'


def parsed(front):
    return parse_profile(f"---\n{front}\n---\nBody", Path("x.md"))


@pytest.mark.parametrize(
    ("front", "tools"),
    [
        ("tools: Read, Bash, WebFetch\npermissionMode: plan", ("read", "web_fetch")),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", READING),
        ("tools:\n  - read_file\n  - run_shell_command\n  - web_fetch", ("read", "web_fetch", "bash")),
        ("mode: subagent\ntools:\n  write: false\n  bash: true", (*READING, "bash")),
        ("permission:\n  edit: deny\n  bash:\n    'git *': allow\n    '*': ask", READING),
        ("permission:\n  '*': deny\n  glob: allow", ("find",)),
        ("permission: deny", ()),
        ("disallowedTools: '*'", ()),
        ("excludeTools: bash, edit, write", READING),
        ("default_permissions: ':read-only'", READING),
        ("features:\n  shell_tool: false", (*READING, "edit", "write")),
        ("tools:\n  write: false\n  bash: false", READING),
        ("permission:\n  '*': deny\n  grep: deny\n  read: allow", ("read", "git")),
    ],
)
def test_no_restriction_is_lost(front, tools):
    assert parsed(front).tools == tools


@pytest.mark.parametrize(
    "front", ["permissions:\n  edit: deny", "kind: remote", "disable: true", "sandbox_mode: readonly"]
)
def test_what_cannot_be_translated_grants_nothing(front):
    with pytest.raises(RetinueError):
        parsed(front)


def test_limits_levels_and_servers():
    gemini = parsed("tools: [mcp_docs_*, mcp_db_run_query]\nmax_turns: 5\ntimeout_mins: 2\ntemperature: 0.2")
    assert gemini.mcp == ("mcp__docs__*", "mcp__db__run_query")
    assert gemini.ignored == ("temperature",)
    assert gemini.limits.max_turns == 5
    assert gemini.limits.timeout_seconds == 120
    assert parsed("steps: 7").limits.max_turns == 7
    claude = parsed("effort: max\nmcpServers: [docs]\ndisallowedTools: mcp__docs__delete\nextensions: false")
    assert claude.thinking == "max"
    assert claude.mcp == ("mcp__docs",)
    assert claude.mcp_barred == ("mcp__docs__delete",)
    assert claude.extensions == ()
    assert parse_profile(CODEX + 'sandbox_mode = "workspace-write"', Path("x.toml")).sandbox


def test_a_codex_profile_runs_and_shows_what_it_resolved_to(lab):
    lab.configure('profile_dirs = ["codex"]')
    text = CODEX + 'sandbox_mode = "read-only"\nnickname = "A"\n[mcp_servers.web]\nurl = "http://web.invalid"\n'
    lab.write(lab.home / "codex/deep/a.TOML", "\ufeff" + text.replace("\n", "\r\n"))
    facts = lab.json("agents", "auditor")
    assert facts["model"] == "lab/scripted"
    assert facts["thinking"] == "high"
    assert facts["ignored"] == ["nickname"]
    assert all(
        text in lab.cli("run", "--agent", "auditor", "Go").stderr for text in ["asks for gpt-5.4", "without mcp__web"]
    )
    assert lab.offered() == list(READING)
    assert "ceiling:" in lab.cli("agents", "auditor").stdout


def test_a_servers_filters_hold_in_any_spelling():
    profile = parsed("mcp_servers:\n  s:\n    include_tools: [look]\n    exclude_tools: [touch]")
    assert profile.mcp == ("mcp__s__look",)
    assert profile.mcp_barred == ("mcp__s__touch",)


async def test_a_task_cannot_ask_for_what_its_profile_forbids(lab):
    lab.profile("careful", "disallowedTools: Write, Edit, Bash")
    with pytest.raises(RetinueError, match="forbids"):
        await lab.run(agent="careful", tools=["write"])
