"""Where a task works, and how its work is checked. Each kind of workspace builds on this."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing

from msgspec import Struct

from retinue.messages import ToolCall, ToolResult
from retinue.runs.run import Run
from retinue.texts import clip
from retinue.tools.bash import run_command
from retinue.tools.scope import ToolContext, ToolScope
from retinue.types import Landing, Outcome, State
from retinue.work_types import CheckResult, CommandLine, StartingPoint

_FEEDBACK_CHARS = 20_000


class Rejection(Struct, frozen=True):
    """Why finished work was not accepted."""

    reason: str
    landing: Landing
    # What to tell the agent, if it can repair this, and what its checkout should then hold.
    feedback: str | None = None
    start: StartingPoint | None = None


class Workplace(ABC):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.job = run.job
        self.engine = run.engine

    async def before_slot(self) -> None:
        """Whatever must be done before the task may queue."""

    @abstractmethod
    async def enter(self) -> ToolScope:
        """Make the place ready for the agent."""

    async def before_call(self, call: ToolCall) -> None:
        """A tool is about to run. If this raises `WorkspaceError`, it does not."""

    async def after_call(self, result: ToolResult) -> None:
        """A tool has run."""

    @abstractmethod
    async def exit(self) -> None:
        """The agent has stopped, for whatever reason, and its processes have ended."""

    async def deliver(self) -> Rejection | None:
        """Check the finished work, and put it where it belongs."""
        return await self.verify(await self.enter()) if self.job.verify else None

    async def prepare_repair(self, rejection: Rejection) -> None:
        """Set things up for the agent, or for a person, to put the setback right."""

    async def leave(self, outcome: Outcome | None, rejection: Rejection | None) -> None:
        """The task is over. `outcome` is None if it was stopped, or if something was raised."""

    async def verify(self, scope: ToolScope) -> Rejection | None:
        assert self.job.verify
        failure = await self.command("verify", self.job.verify, scope)
        return None if failure is None else self.rejection("verify", self.job.verify, failure)

    def rejection(self, what: str, command: str, output: str) -> Rejection:
        from retinue.agent.protocol import prompts

        feedback = prompts("verify_failed", command=command, output=clip(output, _FEEDBACK_CHARS))
        return Rejection(f"{what} failed: `{command}`\n{output[-1500:]}", "rejected", feedback)

    async def command(self, what: str, command: CommandLine, scope: ToolScope) -> str | None:
        """Run `verify` or `setup` just as the agent's own commands run. Returns the output if it fails."""
        self.run.enter(State.WAITING, f"{what}: {as_typed(command)}")
        async with (
            self.engine.commands,
            aclosing(ToolContext(scope, self.engine.secrets, self.engine.loan.tools)) as ctx,
        ):
            result = await run_command(ctx, command, self.job.verify_seconds)
        return result.text if result.error else None


def as_typed(command: CommandLine) -> str:
    return command if isinstance(command, str) else shlex.join(command)


async def run_checks(
    commands: Sequence[CommandLine], run: Callable[[CommandLine], Awaitable[str | None]]
) -> CheckResult:
    """`run` gives the output of a command that fails."""
    for number, command in enumerate(commands):
        if (output := await run(command)) is not None:
            return CheckResult(None, number, output)
    return CheckResult()
