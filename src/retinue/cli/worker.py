"""`retinue worker`."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING

import click

from retinue.cli.common import with_engine
from retinue.cli.terminal import tell

if TYPE_CHECKING:
    from retinue.library.api import Retinue


@click.command()
@click.option("--queue", metavar="NAME", help="The task queue, in place of the configured one.")
@click.option("--slots", type=click.IntRange(min=1), metavar="N", help="Agents at work at once; one a core by default.")
@with_engine
async def worker(engine: Retinue, queue: str | None, slots: int | None) -> None:
    """Run other machines' agents, over Temporal."""
    import asyncio

    drain = asyncio.Event()

    def on_signal() -> None:
        drain.set()
        for number in signal.SIGTERM, signal.SIGINT:  # a second one ends it at once
            signal.signal(number, signal.SIG_DFL)

    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    await engine.work_for_others(queue, slots or os.cpu_count() or 1, tell, drain)
