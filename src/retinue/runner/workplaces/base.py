"""What every kind of workspace does for a task, and the order in which it is asked to."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec import Struct

from retinue.agent.protocol import Executor, Link
from retinue.environment import Environment
from retinue.messages import ToolCall, ToolResult
from retinue.runner.checks import CheckRunner
from retinue.runner.executors import local_executor
from retinue.runner.workplaces.access import ScopeBuilder
from retinue.runs.run import Run
from retinue.steps import uninterrupted
from retinue.texts import Texts, clip
from retinue.tools.scope import ToolScope
from retinue.types import Cause, Landing, Outcome, State
from retinue.work_types import CheckResult, CommandLine, StartingPoint

prompts = Texts("runner/prompts.md")
_FEEDBACK_CHARS = 20_000


class Rejection(Struct, frozen=True):
    """Why finished work was not accepted."""

    reason: str
    landing: Landing
    # What to tell the agent, if it can repair this, and what its checkout should then hold.
    feedback: str | None = None
    start: StartingPoint | None = None

    @classmethod
    def of_check(cls, what: str, command: str, output: str, start: StartingPoint | None = None) -> "Rejection":
        feedback = prompts("verify_failed", command=command, output=clip(output, _FEEDBACK_CHARS))
        return cls(f"{what} failed: `{command}`\n{output[-1500:]}", "rejected", feedback, start)

    @classmethod
    def of_conflict(cls, paths: Sequence[str], merge: StartingPoint | None) -> "Rejection":
        listed = ", ".join(paths[:20])
        feedback = prompts("conflict", paths=listed)
        return cls(f"its work conflicts with other changes to {listed}", "conflict", feedback, merge)

    @property
    def cause(self) -> Cause | None:
        return Cause.CONFLICT if self.landing == "conflict" else None


class Ending(Struct):
    """How a task has ended, for its workplace to tidy up by."""

    # None if it was stopped, or if something was raised.
    outcome: Outcome | None = None
    rejection: Rejection | None = None


class Workplace(ABC):
    """Where one task works. Its methods are called in the order below, and a repair goes back to `enter`."""

    def __init__(self, run: Run, environment: Environment, checks: CheckRunner) -> None:
        self.run = run
        self.spec = run.spec
        self.environment = environment
        self._checks = checks

    async def before_slot(self) -> None:
        """Do whatever must be done before the task may queue."""

    @abstractmethod
    async def enter(self) -> ToolScope:
        """Make the place ready for the agent."""

    async def executor(self, link: Link) -> Executor:
        """What is to run the agent."""
        return await local_executor(self.environment, self.spec)

    async def before_call(self, call: ToolCall) -> None:
        """A tool is about to run. If this raises `WorkspaceError`, it does not."""

    async def after_call(self, result: ToolResult) -> None:
        """A tool has run."""

    @abstractmethod
    async def exit(self) -> None:
        """The agent has stopped, for whatever reason, and its processes have ended."""

    async def deliver(self) -> Rejection | None:
        """Check the finished work, and put it where it belongs."""
        if not self.spec.verify:
            return None
        result = await self.check("verify", [self.spec.verify], await self.enter())
        return None if result.failed is None else Rejection.of_check("verify", self.spec.verify, result.output)

    async def prepare_repair(self, rejection: Rejection) -> None:
        """Set things up for the agent, or for a person, to put rejected work right."""

    async def leave(self, ending: Ending) -> None:
        """The task is over."""

    async def check(self, what: str, commands: Sequence[CommandLine], scope: ToolScope) -> CheckResult:
        """Run commands such as `verify`, and show the task as waiting for them."""

        def announce(command: str) -> None:
            self.run.enter(State.WAITING, f"{what}: {command}", Cause.CHECK)

        return await self._checks.run(commands, scope, self.spec.verify_seconds, announce)

    @property
    def scopes(self) -> ScopeBuilder:
        run = self.run
        return ScopeBuilder(self.environment, self.spec, run.folder, run.note, run.root.sharing("folders", dict))


@asynccontextmanager
async def in_use(workplace: Workplace) -> AsyncIterator[Ending]:
    """Hold a workplace for the whole of a task. The block fills in the ending."""
    ending = Ending()
    try:
        await workplace.before_slot()
        yield ending
    finally:
        try:
            await workplace.leave(ending)
        except asyncio.CancelledError:
            if ending.outcome is None:  # otherwise the stop came too late to change anything
                raise


@asynccontextmanager
async def occupied(workplace: Workplace) -> AsyncIterator[ToolScope]:
    """Hold a workplace open while its agent is at work."""
    workplace.run.enter(State.RUNNING)
    workplace.run.scope = await workplace.enter()
    try:
        yield workplace.run.scope
    finally:
        await uninterrupted(_vacate(workplace))


async def _vacate(workplace: Workplace) -> None:
    run = workplace.run
    if workplace.spec.can_delegate:  # its jobs may be at work in the same files
        run.scope = None
        await run.end_children()
    await run.while_at_work.aclose()
    await workplace.exit()
