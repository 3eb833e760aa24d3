"""What a run is asked to do, resolved and frozen at admission, and stored with it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from retinue.agent.protocol import AgentConfig
from retinue.specs.options import BatchOptions, Permissions
from retinue.tools.tool import Tool
from retinue.tools.toolbox import can_write, runs_commands
from retinue.types import Amount, Count, Json, Task, Usage, WorkspaceKind
from retinue.work_types import CheckoutConfig


class Budget(Struct, frozen=True, omit_defaults=True):
    """What a whole tree of runs may spend."""

    # Stops tasks from starting. Those that are running finish.
    token_budget: Count | None = None
    # These also stop running tasks, at their next turn.
    max_tokens: Count | None = None
    max_cost: Amount | None = None

    def over(self, earlier: "Budget") -> "Budget":
        return Budget(*(own or old for own, old in zip(astuple(self), astuple(earlier), strict=True)))

    def is_hard(self, _: Usage) -> str | None:
        return "max_tokens" if self.max_tokens else "max_cost" if self.max_cost else None

    def stops_running(self, usage: Usage) -> str | None:
        if self.max_tokens and usage.tokens >= self.max_tokens:
            return f"the token budget is spent (max_tokens: {usage.tokens}/{self.max_tokens})"
        if self.max_cost and (usage.cost or 0) >= self.max_cost:
            return f"the cost budget is spent (max_cost: ${usage.cost:.4g}/${self.max_cost:g})"
        return None

    def stops_starting(self, usage: Usage) -> str | None:
        if self.token_budget and usage.tokens >= self.token_budget:
            return f"the token budget is spent (tokenBudget: {usage.tokens}/{self.token_budget})"
        return self.stops_running(usage)


class McpGrant(Struct, frozen=True):
    servers: tuple[str, ...]
    wanted: tuple[str, ...]
    barred: tuple[str, ...]
    # Whether it may get tools that are not declared read-only.
    writes: bool


class TaskSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="agent"):
    """The spec of a run whose body is an agent."""

    prompt: str
    agent_config: AgentConfig = field(name="launch")
    profile: str
    cwd: str
    root: str
    # More folders that its file tools may read: those of its skills.
    readable: tuple[str, ...] = ()
    system_prompt: str | None = None
    schema: Json | None = None
    depends_on: tuple[str, ...] = ()
    # The run whose conversation it continues.
    follows: str | None = None
    # The names of its tools that are Python functions.
    functions: tuple[str, ...] = ()
    workspace: WorkspaceKind = "shared"
    checkout_config: CheckoutConfig = field(name="furnishing", default=CheckoutConfig())
    sandbox: bool = False
    keep: bool = False
    verify: str | None = None
    # The checks that a model wrote, which hooks must see like any command of a model's.
    proposed: tuple[str, ...] = ()
    verify_seconds: float = 0
    repairs: int = 0
    env: dict[str, str] = {}
    from_head: bool = False
    # Its model is called with its host's login.
    needs_host: bool = False
    needs_hooks: bool = False
    mcp: McpGrant | None = None
    # The task, as plain data, if it is to be prepared again once it has a slot.
    late: Json | None = None
    # The team's tools that it has, and the rights of the agents that it may start.
    team: tuple[str, ...] = ()
    permissions: Permissions | None = field(name="rights", default=None)
    todo: str | None = None
    depth: int = 1
    # Another agent started it, or woke it.
    is_offspring: bool = False
    # It works in its parent's copy, which is the parent's to deliver.
    borrows: bool = False
    # The task queue of the workers that run it, if it does not run here.
    queue: str | None = None

    @classmethod
    def to_come(cls, cwd: str) -> "TaskSpec":
        """Stands in for a job that its caller's program supplies, so nobody else can resume it."""
        return cls(
            prompt="",
            agent_config=AgentConfig(system="", models=("",)),
            profile="",
            cwd=cwd,
            root=cwd,
            functions=("prepare",),
        )

    @property
    def starts_programs(self) -> bool:
        """Whether it, its checks or its jobs can run commands."""
        below = self.permissions is not None and self.permissions.ceiling == "exec"
        checks = bool(self.verify or self.checkout_config.setup)
        return runs_commands(self.agent_config.tools) or self.agent_config.external is not None or below or checks

    @property
    def has_shell(self) -> bool:
        """An MCP server is started by one too."""
        return self.starts_programs or self.mcp is not None

    @property
    def writes(self) -> bool:
        """Whether it can change the user's files, at once or by landing."""
        below = (self.permissions is not None and self.permissions.ceiling != "read") or (
            self.mcp is not None and self.mcp.writes
        )
        return self.workspace != "scratch" and (can_write(self.agent_config.tools) or below or bool(self.verify))

    @property
    def claims(self) -> bool:
        return self.workspace == "shared" and self.writes


class ProgramSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="program"):
    """The spec of a run whose body starts other runs."""

    budget: Budget = Budget()
    terms: BatchOptions = BatchOptions()
    options: Json = {}
    # Its body chooses its children as it goes, and on a resume also chooses which of them go on.
    dynamic: bool = False
    # What its caller asked for, so that a resume can do the same.
    max_concurrent: int | None = None


class Draft(Struct, frozen=True, kw_only=True):
    """A run that has been checked, and is not yet admitted."""

    kind: str
    name: str
    title: str
    cwd: str
    spec: TaskSpec | ProgramSpec
    children: tuple["Draft", ...] = ()
    notes: tuple[str, ...] = ()
    # The agent whose conversation it continues.
    agent: str | None = None
    session: str | None = None
    # Its name in its team.
    member: str | None = None
    # The part of its parent's work that it belongs to.
    phase: str | None = None
    # The encoded messages that a new agent starts with.
    history: tuple[str, ...] = ()
    # These live in the caller's process, and cannot be stored.
    functions: Mapping[str, Tool] = {}
    output_type: Any = None
    # Gives the task, once it has a slot.
    prepare: Callable[[], Awaitable[Task]] | None = None

    @property
    def job(self) -> TaskSpec:
        """Attempts differ only in their model, so the first stands for them all."""
        return self.spec if isinstance(self.spec, TaskSpec) else self.children[0].job
