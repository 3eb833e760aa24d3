"""Requests in both directions, as lines of JSON on stdin and stdout."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct

from retinue.errors import RetinueError
from retinue.texts import well_formed
from retinue.types import Json

MAX_LINE_BYTES = 256 * 2**20
Handler = Callable[[str, Json, Callable[[Any], None]], Awaitable[Any]]


class Frame(Struct, omit_defaults=True):
    """One line of the channel.

    With a `method` it is a request, which wants no answer if its id is 0. The rest refer to an earlier request.
    """

    id: int = 0
    method: str | None = None
    params: Json = {}
    cancel: bool = False
    update: Any = None
    result: Any = None
    error: str | None = None


class Channel:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._ids = count(1)
        self._asked: dict[int, tuple[asyncio.Future[Any], Callable[[Any], None] | None]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._out: asyncio.WriteTransport | None = None

    async def listen(self) -> None:
        """Take frames from stdin until the other end has gone."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        wire = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # so that nothing else can write to it
        self._out, _ = await loop.connect_write_pipe(asyncio.Protocol, wire)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        while line := await reader.readline():
            self.take(line)

    def take(self, line: bytes) -> None:
        try:
            frame = msgspec.json.decode(line, type=Frame)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        if frame.method is not None:
            self._answering[frame.id] = asyncio.create_task(self._answer(frame.id, frame.method, frame.params))
        elif frame.cancel:
            if task := self._answering.get(frame.id):
                task.cancel()
        elif frame.id in self._asked:
            self._take_answer(frame)

    def _take_answer(self, frame: Frame) -> None:
        answer, on_update = self._asked[frame.id]
        if answer.done():
            return
        if frame.update is not None:
            if on_update:
                on_update(frame.update)
        elif frame.error is not None:
            answer.set_exception(RetinueError(f"Pi: {frame.error}"))
        else:
            answer.set_result(frame.result)

    async def ask(self, method: str, on_update: Callable[[Any], None] | None = None, /, **params: Any) -> Any:
        number = next(self._ids)
        answer = asyncio.get_running_loop().create_future()
        self._asked[number] = answer, on_update
        self._send(Frame(number, method, params))
        try:
            return await answer
        except asyncio.CancelledError:
            self._send(Frame(number, cancel=True))
            raise
        finally:
            del self._asked[number]

    def tell(self, method: str, /, **params: Any) -> None:
        self._send(Frame(0, method, params))

    async def close(self) -> None:
        tasks = list(self._answering.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _answer(self, number: int, method: str, params: Json) -> None:
        try:
            result = await self._handler(method, params, lambda update: self._send(Frame(number, update=update)))
            self._send(Frame(number, result=result))
        except Exception as error:
            self._send(Frame(number, error=well_formed(str(error) if isinstance(error, RetinueError) else repr(error))))
        finally:
            self._answering.pop(number, None)

    def _send(self, frame: Frame) -> None:
        if self._out and not self._out.is_closing():
            self._out.write(msgspec.json.encode(frame) + b"\n")
