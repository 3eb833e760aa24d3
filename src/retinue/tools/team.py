"""The arguments of the team's tools. A host's model and a child use the same ones."""

from functools import cache
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from retinue.messages import ToolSpec
from retinue.tools.arguments import Arguments, Milliseconds, Text, tool
from retinue.tools.tool import manual
from retinue.types import WorkspaceKind

# Those that a profile can ask for in `tools`. `task` needs `delegates: true`.
OPTIONAL = ("hub", "goal", "todo")


class Assignment(Arguments, frozen=True):
    task: Text
    name: str | None = None
    agent: str | None = None
    description: str | None = None
    todo_task_id: str | None = None
    workspace: WorkspaceKind | None = None


class TaskCall(Arguments, frozen=True):
    task: Text | None = None
    name: str | None = None
    agent: str | None = None
    description: str | None = None
    todo_task_id: str | None = None
    workspace: WorkspaceKind | None = None
    tasks: list[Assignment] | None = None


class HubCall(Arguments, frozen=True):
    op: Literal["send", "wait", "inbox", "list", "read_history", "jobs", "cancel"]
    to: str | None = None
    message: str | None = None
    sender: str | None = field(default=None, name="from")
    timeout_ms: Milliseconds | None = None
    peek: bool | None = None
    agent: str | None = None
    lines: int | None = None
    ids: list[str] | None = None


class GoalCall(Arguments, frozen=True):
    op: Literal["create", "show", "pause", "resume", "complete", "drop"]
    objective: str | None = None


class NewTodo(Arguments, frozen=True):
    title: Annotated[str, Meta(pattern=r"\S", max_length=20_000)]
    id: str | None = None
    depends_on: list[str] | None = None
    agent: str | None = None


class TodoCall(Arguments, frozen=True):
    op: Literal["add", "list", "claim", "complete", "fail", "release", "remove", "run"]
    items: list[NewTodo] | None = None
    id: str | None = None


class YieldCall(Arguments, frozen=True):
    text: Text


ARGUMENTS: dict[str, type] = {"task": TaskCall, "hub": HubCall, "goal": GoalCall, "todo": TodoCall, "yield": YieldCall}


@cache
def team_tool(name: str) -> ToolSpec:
    return replace(tool(name, manual(name), ARGUMENTS[name]), waits=name == "hub")
