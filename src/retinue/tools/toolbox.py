"""The coding tools by name, and the one place where any tool is called."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module

from msgspec.structs import replace

from retinue.errors import RetinueError, StoreError
from retinue.messages import Message, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from retinue.steps import uninterrupted
from retinue.texts import well_formed
from retinue.tools.output import Output
from retinue.tools.scope import ToolContext
from retinue.tools.secrets import MASK
from retinue.tools.tool import Tool, ToolError, from_function, manual
from retinue.types import Ceiling

# The module of each tool, in the order in which they are offered.
_MODULES = {"read": "files", "grep": "search", "find": "search", "ls": "files", "git": "git", "web_fetch": "web"}
READERS = tuple(_MODULES)
_READING = frozenset(READERS)
_MODULES |= {"edit": "edit", "write": "writing", "bash": "bash", "process": "process"}
CODING_TOOLS = tuple(_MODULES)
DEFAULT_TOOLS = tuple(name for name in CODING_TOOLS if name not in ("web_fetch", "process"))
CEILINGS = {"read": READERS, "write": (*READERS, "edit", "write"), "exec": CODING_TOOLS}
# Other hosts' names, in lower case and without underscores.
_ALIASES = {
    "readfile": "read",
    "readmanyfiles": "read",
    "view": "read",
    "writefile": "write",
    "editfile": "edit",
    "multiedit": "edit",
    "replace": "edit",
    "patch": "edit",
    "applypatch": "edit",
    "shell": "bash",
    "runshellcommand": "bash",
    "glob": "find",
    "grepsearch": "grep",
    "searchfilecontent": "grep",
    "list": "ls",
    "listdirectory": "ls",
    "webfetch": "web_fetch",
    "fetchcontent": "web_fetch",
}
# Room for the line that a tool adds to output that it has already cut to size.
_NOTE_BYTES = 500


def canonical(name: str) -> str | None:
    folded = name.strip().lower().replace("_", "")
    return folded if folded in _MODULES else _ALIASES.get(folded)


def can_write(tools: Sequence[str]) -> bool:
    return not _READING.issuperset(tools)


def runs_commands(tools: Iterable[str]) -> bool:
    return not {"bash", "process"}.isdisjoint(tools)


def ceiling_of(tools: Sequence[str]) -> Ceiling:
    if runs_commands(tools):
        return "exec"
    return "write" if can_write(tools) else "read"


@cache
def coding_tool(name: str) -> Tool:
    function = getattr(import_module(f"retinue.tools.{_MODULES[name]}"), name)
    return from_function(function, description=manual(name), read_only=name in READERS, leading=1)


class Toolbox:
    """One agent's tools: coding tools, which run here, and granted ones, which run wherever `forward` takes them."""

    def __init__(
        self,
        ctx: ToolContext,
        coding: Sequence[str],
        granted: Sequence[ToolSpec],
        forward: Callable[[ToolCall], Awaitable[ToolResult]],
    ) -> None:
        self._ctx = ctx
        self._coding = {name: coding_tool(name) for name in coding}
        self._forward = forward
        self._has_searched = False
        self.specs = (*(tool.spec for tool in self._coding.values()), *granted)
        self._read_only = {spec.name: spec.read_only for spec in self.specs}

    def only_reads(self, call: ToolCall) -> bool:
        return self._read_only.get(call.name, False)

    def waits(self, call: ToolCall) -> bool:
        return any(spec.waits and spec.name == call.name for spec in self.specs)

    async def call(self, call: ToolCall) -> ToolResult:
        """Run a call. Every failure is a result, and every result is masked and bounded."""
        try:
            result = await self._run(call)
        except ToolError as error:
            result = ToolResult(str(error), error=True)
        except StoreError:  # the engine's trouble, and nothing that the model can help
            raise
        except RetinueError as error:
            result = ToolResult(str(error), error=True)
        except Exception as error:
            result = ToolResult(f"{type(error).__name__}: {error}", error=True)
        return replace(result, text=await self._masked_and_bounded(call, result), call_id=call.id)

    async def _masked_and_bounded(self, call: ToolCall, result: ToolResult) -> str:
        text = well_formed(result.text)
        if call.name != "read" or result.error:  # `read` masks by what it knows of its file
            text = await self._ctx.masker.mask(text)
        if len(text) > self._ctx.scope.output_bytes + _NOTE_BYTES:
            output = Output(self._ctx)
            output.add(text.encode())
            text = await output.text()
        return text if text.strip() else "(no output)"

    async def masked(self, message: Message) -> Message:
        """A message as the model may see it. Its results may be from another's tools, as in a forked conversation."""
        masker = self._ctx.masker
        if isinstance(message, UserMessage):
            return replace(message, text=await masker.mask_prompt(message.text))
        if isinstance(message, ToolResult) and not message.seen:
            if not self._has_searched:
                self._has_searched = True
                await masker.search_project()
            return replace(message, text=await masker.mask(message.text))
        return message

    def take_in(self, message: Message) -> None:
        """Learn what the agent knows, from a message of its transcript."""
        masker = self._ctx.masker
        if isinstance(message, Reply):
            for call in message.calls:
                if not self.only_reads(call):
                    for text in _strings(call.arguments):
                        masker.add_said(text)
            return
        masker.has_masked = masker.has_masked or MASK in message.text
        if isinstance(message, UserMessage):
            masker.add_said(message.text)
        elif isinstance(message, ToolResult) and message.seen:
            name, digest = message.seen
            self._ctx.seen[name] = digest

    async def _run(self, call: ToolCall) -> ToolResult:
        if call.name not in self._read_only:
            raise ToolError(
                f"Refused: {call.name} is not available. Your tools: {', '.join(self._read_only) or 'none'}."
            )
        if call.fault:
            raise ToolError(f"Not run: the arguments are not a valid JSON object ({call.fault}). Call it again.")
        if not (tool := self._coding.get(call.name)):
            return await self._forward(call)
        if runs_commands([call.name]):
            return await tool.run(call.arguments, self._ctx)
        if not tool.spec.read_only:
            # A write on a thread cannot be stopped, and must not outlast its task. A host's may wait for its user.
            writing = tool.run(call.arguments, self._ctx)
            return await (writing if self._ctx.lent else uninterrupted(writing))
        try:
            async with asyncio.timeout(self._ctx.scope.command_seconds):
                return await tool.run(call.arguments, self._ctx)
        except TimeoutError:
            raise ToolError("Timed out. Narrow the request.") from None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for each in value.values():
            yield from _strings(each)
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
