"""Waiting for a run in the foreground: progress, signals, the result and the exit status."""

import asyncio
import signal
import sys
from contextlib import aclosing

from retinue.cli import views
from retinue.cli.terminal import say, say_json, tell
from retinue.errors import StoreError
from retinue.library.handles import Batch
from retinue.types import RunResult, State

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def wait_and_show(batch: Batch, as_json: bool) -> int:
    start = batch.result()
    for note in start.notes:
        tell(f"note: {note}")
    loop = asyncio.get_running_loop()
    caught: asyncio.Future[int] = loop.create_future()

    def on_signal(number: int) -> None:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once; recovery does the rest
        if not caught.done():
            caught.set_result(number)

    async def interrupt_on_signal() -> None:
        await asyncio.shield(caught)
        await batch.interrupt()

    handled = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, on_signal, number)
    try:
        async with asyncio.TaskGroup() as group:
            interrupter = group.create_task(interrupt_on_signal())
            await _show_progress(batch, start)
            interrupter.cancel()
        result = await batch.wait()
    except* StoreError as errors:
        tell(f"retinue: {errors.exceptions[0]}")
        raise SystemExit(1) from None
    finally:
        for number in handled:
            loop.remove_signal_handler(number)
    if as_json:
        say_json(result)
    else:
        say(views.answer(result))
    for note in result.notes:
        if note not in start.notes:
            tell(f"note: {note}")
    tell(views.closing_line(result))
    if caught.done() and result.state is State.INTERRUPTED:
        return 128 + caught.result()
    return 0 if result.state is State.COMPLETED else 1


async def _show_progress(batch: Batch, start: RunResult) -> None:
    if sys.stderr.isatty():
        from retinue.cli.board import show_board

        return await show_board(batch, start)
    async with aclosing(batch.events(("state", "retry", "note"))) as events:
        async for event in events:
            if event.task and not (event.kind == "state" and event.state is State.QUEUED):
                tell(views.progress_line(event))
