"""Hooks see each tool call before it runs. One that fails refuses the call."""

import asyncio
import inspect
from collections.abc import AsyncGenerator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import msgspec

from retinue.config.settings import CommandHook
from retinue.processes.shell import Shell
from retinue.processes.stdio import talk_to
from retinue.texts import one_line
from retinue.tools.toolbox import canonical
from retinue.types import Ask, Refuse, ToolUse

if TYPE_CHECKING:
    from retinue.engine import Engine

_ASK = 3
_MOST_BYTES = 4000


async def objections(engine: "Engine", use: ToolUse) -> AsyncGenerator[Refuse | Ask, None]:
    for callback in engine.hooks:
        try:
            verdict = callback(use)
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception as error:
            verdict = Refuse(f"a hook failed: {error!r}")
        if verdict is not None:
            yield (
                verdict
                if isinstance(verdict, Refuse | Ask)
                else Refuse(f"a hook gave {verdict!r}, not None, Refuse or Ask")
            )
    for name, hook in engine.config.hooks.items():
        if any(fnmatchcase(use.tool.lower(), canonical(pattern) or pattern.lower()) for pattern in hook.tools) and (
            said := await _run(engine, name, hook, use)
        ):
            yield said


async def _run(engine: "Engine", name: str, hook: CommandHook, use: ToolUse) -> Refuse | Ask | None:
    """It runs in the user's own tree, so that a child's copy cannot supply it."""
    shell = Shell(str(engine.paths.project.root), engine.secrets.clean_env, None, str(engine.paths.state))
    try:
        async with asyncio.timeout(hook.timeout_seconds), talk_to(shell, hook.command) as process:
            process.writer.write(msgspec.json.encode(use) + b"\n")
            process.writer.write_eof()
            printed = bytearray()
            reading = asyncio.create_task(_collect(process.reader, printed))
            status = await asyncio.shield(process.exit)
            await asyncio.wait([reading], timeout=0.05)
            reading.cancel()
    except OSError as error:
        return Refuse(f'the hook "{name}" failed: {str(error) or "it ran out of time"}')
    said = one_line((printed or process.stderr).decode(errors="replace"), 1000)
    if status == _ASK:
        return Ask(said or "May this run?")
    return Refuse(said or f'the hook "{name}" exited with status {status}') if status else None


async def _collect(reader: asyncio.StreamReader, printed: bytearray) -> None:
    with suppress(OSError):
        while more := await reader.read(_MOST_BYTES):
            printed += more[: _MOST_BYTES - len(printed)]
