"""What a run is asked to do, resolved and frozen at admission, and stored with it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from retinue.agent.protocol import Launch
from retinue.tools.tool import Tool
from retinue.types import Amount, Count, Json, Usage


class Budget(Struct, frozen=True, omit_defaults=True):
    """What a whole tree of runs may spend."""

    # Stops tasks from starting. Those that are running finish.
    token_budget: Count | None = None
    # These also stop running tasks, at their next turn.
    max_tokens: Count | None = None
    max_cost: Amount | None = None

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


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="agent"):
    """The spec of a run whose body is an agent."""

    prompt: str
    launch: Launch
    profile: str
    cwd: str
    root: str
    # More folders that its file tools may read: those of its skills.
    readable: tuple[str, ...] = ()
    system_prompt: str | None = None
    schema: Json | None = None
    depends_on: tuple[str, ...] = ()


class Program(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="program"):
    """The spec of a run whose body starts other runs. The engine reads only its budget."""

    budget: Budget = Budget()
    options: Json = {}


class Draft(Struct, frozen=True, kw_only=True):
    """A run that has been checked, and is not yet admitted."""

    kind: str
    name: str
    title: str
    cwd: str
    spec: Job | Program
    children: tuple["Draft", ...] = ()
    notes: tuple[str, ...] = ()
    # The agent whose conversation it continues.
    agent: str | None = None
    # These live in the caller's process, and cannot be stored.
    functions: Mapping[str, Tool] = {}
    output_type: Any = None
