"""Removing the workspaces that are no longer needed."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.types import State
from retinue.upkeep.proposal import Opened
from retinue.workspace import pool, temporary

if TYPE_CHECKING:
    from retinue.engine import Engine


async def move_refs_to_stores(engine: "Engine") -> None:
    """Format 1 left its refs, with uncommitted work below them, in users' repositories."""
    runs = engine.store.runs
    with Opened(engine) as opened:
        for record in runs.settled_with_work():
            work = runs.report(record.id).work
            if work and not (work.shared or work.landed_at or work.published):
                with suppress(WorkspaceError):  # the repository may be gone
                    proposal = opened.proposal(record)
                    await proposal.do(proposal.catch_up)


async def clear_workspaces(engine: "Engine") -> tuple[int, list[str]]:
    """Remove every checkout whose work is safe under a ref. Gives how many went, and why each of the rest stays."""
    removed, left = 0, []
    await engine.blocking(temporary.sweep, engine.paths.state)
    for checkout_dir in list(pool.checkout_dirs(engine.paths.state)):
        try:
            reason = (
                None if pool.try_take(checkout_dir, engine.owner.id) else await _reason_to_leave(engine, checkout_dir)
            )
        except (WorkspaceError, OSError) as error:
            reason = f"its work could not be stored: {error}"
        if reason:
            left.append(f"{checkout_dir}: {reason}")
        else:
            await engine.blocking(pool.give_back, checkout_dir, 0)
            removed += 1
    return removed, left


async def _reason_to_leave(engine: "Engine", checkout_dir: Path) -> str | None:
    holder = pool.holder(checkout_dir) or ""
    if not holder.startswith("r_"):  # another clean-up has it, or had it when it died
        return "it is changing hands" if not holder or engine.is_alive(holder) else None
    if (record := engine.store.runs.look_up(holder)) is None:
        return "the store does not know its run"
    if not record.state.settled:
        return f"{record.root} is using it"
    work = engine.store.runs.report(record.id).work
    in_use = (
        str(checkout_dir) in (work.checkout_dir, *work.retained)
        if work
        else checkout_dir == pool.scratch_dir(engine.paths.state, holder)
    )
    if in_use and record.state is State.INTERRUPTED:
        return f"{record.root} is interrupted; resume it or discard it"
    if not (work and in_use):
        return None
    if str(checkout_dir) == work.checkout_dir:
        with Opened(engine) as opened:
            proposal = opened.proposal(record)
            await engine.blocking(proposal.catch_up)
            work = proposal.isolation.work
            if safe := not (work.obstacles or work.strays):
                proposal.isolation.work = replace(work, checkout_dir=None, checkout=None)
            await proposal.save()
            if safe:
                return None
    return f"it holds work of {record.root} that no ref does; `retinue discard` deletes it"
