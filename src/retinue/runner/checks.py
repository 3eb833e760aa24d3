"""Running `verify`, `setup` and a flow's validation. They run just as an agent's own commands do."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from contextlib import aclosing

from retinue.environment import Environment
from retinue.tools.bash import run_command
from retinue.tools.scope import ToolContext, ToolScope
from retinue.work_types import CheckResult, CommandLine


class CheckRunner:
    def __init__(self, environment: Environment, at_once: int) -> None:
        self._environment = environment
        # Checks have a bound of their own. If they took slots, finished work would wait behind the whole queue.
        self._limit = asyncio.Semaphore(at_once)

    async def run(
        self,
        commands: Sequence[CommandLine],
        scope: ToolScope,
        seconds: float,
        announce: Callable[[str], None] = lambda command: None,
    ) -> CheckResult:
        """Run commands in turn, each for at most `seconds`, until one fails."""
        for number, command in enumerate(commands):
            announce(as_typed(command))
            context = ToolContext(scope, self._environment.secrets, self._environment.host.tools)
            async with self._limit, aclosing(context):
                result = await run_command(context, command, seconds)
            if result.error:
                return CheckResult(failed=number, output=result.text)
        return CheckResult()


def as_typed(command: CommandLine) -> str:
    return command if isinstance(command, str) else shlex.join(command)
