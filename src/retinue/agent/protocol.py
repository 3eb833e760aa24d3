"""All that passes between the engine and whatever runs an agent."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from retinue.messages import Message, ToolCall, ToolResult, ToolSpec, UserMessage
from retinue.texts import Texts
from retinue.tools.scope import ToolScope
from retinue.types import AtLimit, EventKind, Limits, Outcome, Thinking

prompts = Texts("agent/prompts.md")


# In place of a provider, in the model's name.
EXTERNAL = "acp"


class External(Struct, frozen=True):
    """Another coding agent, which speaks the Agent Client Protocol."""

    argv: tuple[str, ...]
    model: str | None
    # What it needs for itself: folders to write, and variables that other commands do not get.
    folders: tuple[str, ...]
    variables: tuple[str, ...]
    barred: tuple[str, ...] = ()
    # Variables that it gets only when Retinue confines it, such as one that turns its own sandbox off.
    confined_env: dict[str, str] = {}


class AgentConfig(Struct, frozen=True, kw_only=True):
    """Plain data, so that it can be stored or sent to another machine."""

    system: str
    # The model, then its fallbacks.
    models: tuple[str, ...]
    thinking: Thinking | None = None
    tools: tuple[str, ...] = ()
    # Tools that live with the engine, and are reached through `Link.call`.
    granted: tuple[ToolSpec, ...] = ()
    # The granted tool that the agent must call to finish, if any.
    deliver_with: str | None = None
    limits: Limits = Limits()
    # At a limit it gets one last turn, which under `hand_off` counts as success; or it just stops.
    at_limit: AtLimit = "wrap_up"
    # It should end by calling `yield`, and its answer is marked if it does not.
    yields: bool = False
    external: External | None = None


class Directive(Struct, frozen=True):
    """What an agent learns between turns."""

    # Already in the stored transcript.
    mail: tuple[UserMessage, ...] = ()
    # Why no more requests may be made.
    stop: str | None = None
    # Its active goal, which must outlast any compaction.
    goal: str | None = None


class Link(Protocol):
    def emit(self, kind: EventKind, text: str) -> None:
        """Show progress."""

    async def record(self, message: Message) -> None:
        """Append to the transcript, durably. Cancelling the call does not take the message back."""

    async def checkpoint(self) -> Directive:
        """Called before each request."""

    async def permit(self, call: ToolCall) -> str | None:
        """Called before each tool runs. Gives the reason if it must not."""

    async def await_mail(self, outcome: Outcome) -> tuple[UserMessage, ...]:
        """Called when the agent has ended. Gives mail, already in the stored transcript, if it is to go on."""

    async def call(self, call: ToolCall) -> ToolResult:
        """Run a granted tool."""


class Handover(Exception):
    """The agent has lost its machine. It can go on from its stored transcript."""


class Executor(Protocol):
    async def __call__(
        self, agent_config: AgentConfig, scope: ToolScope, transcript: Sequence[Message], link: Link
    ) -> Outcome:
        """Take an unfinished transcript, with no open call, to its end. A failure of the agent is an outcome."""
