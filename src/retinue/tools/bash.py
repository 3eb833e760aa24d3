"""`bash`."""

import shlex
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from retinue.messages import ToolResult
from retinue.tools.output import Output
from retinue.tools.site import Bench

MAX_COMMAND_SECONDS = 4 * 3600


async def bash(bench: Bench, command: str, timeout: Annotated[float, Meta(ge=0)] = 0) -> ToolResult:
    return await run_command(bench, command, min(timeout, MAX_COMMAND_SECONDS) or bench.site.command_seconds)


async def run_command(bench: Bench, command: str | Sequence[str], seconds: float | None) -> ToolResult:
    if bench.lent and isinstance(command, str):
        variables = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in bench.site.env.items())
        return await bench.lent("bash", {"command": variables + command, "cwd": bench.site.cwd, "timeout": seconds})
    output = Output(bench)
    status = await bench.shell.run(command, output.add, seconds)
    if status == 0:
        return ToolResult(output.text())
    if status is None:
        ending = f"Timed out after {seconds:g} s, and was stopped. Pass a larger timeout if it needs one."
    else:
        ending = f"Exit status {status}." if status > 0 else f"Ended by signal {-status}."
    return ToolResult(f"{output.text().rstrip()}\n\n[{ending}]".lstrip("\n"), error=True)
