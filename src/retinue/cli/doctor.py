"""`retinue doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from retinue import wording
from retinue.cli import views
from retinue.cli.common import with_engine
from retinue.cli.terminal import say

if TYPE_CHECKING:
    from retinue.library.api import Retinue


@click.command(short_help="Check the set-up.")
@click.option("--ping", is_flag=True, help="Also run one tiny task on the default model.")
@with_engine
async def doctor(engine: Retinue, ping: bool) -> int:
    """Check the set-up, and say how to mend what is wrong. Nothing is contacted without --ping."""
    rows = [("ok" if each.is_ok else "FAIL", each.subject, each.text) for each in engine.check_setup()]
    if ping and all(row[0] == "ok" for row in rows):
        from retinue.types import Task

        result = await engine.run(Task("Reply with the word ok.", tools=[], system_prompt=""))
        rows.append(
            ("FAIL", "ping", result.reason) if result.reason else ("ok", "ping", wording.spending(result.usage))
        )
    say(views.table(rows))
    return int(any(row[0] != "ok" for row in rows))
