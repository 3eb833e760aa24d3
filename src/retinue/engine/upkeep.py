"""Workspaces that no task is looking after: those of a process that died, and those that are no longer needed."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.engine.owners import SALVAGER, Owner
from retinue.engine.proposals import Proposal
from retinue.engine.workplace import watch_of
from retinue.errors import WorkspaceError
from retinue.processes.shell import outwait
from retinue.store.runs import Record
from retinue.texts import well_formed
from retinue.types import State
from retinue.workspace import pool

if TYPE_CHECKING:
    from retinue.engine.engine import Engine


def take_over(engine: "Engine", chores: list[tuple[str, str]]) -> None:
    """Do the chores of dead owners, under a lock of their own, so that others can wait for just that."""
    store = engine.store
    with closing(Owner(engine.places.state, f"{SALVAGER}-{os.urandom(6).hex()}")) as salvager:
        with store.transaction:
            taken = [run_id for run_id, owner in chores if store.chores.take_over(run_id, owner, salvager.id)]
        for run_id in taken:
            _salvage(engine, store.runs.get(run_id))
            store.chores.finish([run_id], salvager.id)


def _salvage(engine: "Engine", record: Record) -> None:
    """Finish or undo a landing that was cut short, and bring the run's report up to date with its files."""
    runs = engine.store.runs
    report = runs.report(record.id)
    if not record.state.settled:  # it has been resumed, and looks after itself
        return
    outwait(engine.places.run_folder(record.agent or record.id))
    if not report.output:
        replies = engine.store.transcripts.replies_since(None, [record])[1]
        said = next((reply.text for _, reply in reversed(replies) if reply.text.strip()), "")
        runs.set_report(record.id, report := replace(report, output=said))
    try:
        for slot in pool.slots(engine.places.state) if report.work else ():
            if (
                pool.holder(slot) == record.id
                and report.work
                and str(slot) not in (report.work.slot, *report.work.retained)
            ):
                pool.give_back(slot, keep_warm=0)  # it was being prepared or verified, and holds no work
        if report.work:
            with ExitStack() as stack:
                proposal = Proposal(engine, record, stack, {})
                try:
                    proposal.catch_up()
                finally:
                    proposal.save(proposal.changes())
        elif (watch := watch_of(engine, record.id, engine.job_of(record.id).root)).is_open:
            files = {*report.files, *map(well_formed, watch.close())}
            runs.set_report(record.id, replace(report, files=tuple(sorted(files))))
    except (WorkspaceError, OSError) as error:
        report = runs.report(record.id)
        runs.set_report(record.id, replace(report, notes=(*report.notes, well_formed(f"after a crash: {error}"))))


async def clear_workspaces(engine: "Engine") -> tuple[int, list[str]]:
    """Remove every checkout whose work is safe under a ref. Gives how many went, and why each of the rest stays."""
    removed, left = 0, []
    for slot in list(pool.slots(engine.places.state)):
        try:
            reason = None if pool.try_take(slot, engine.owner.id) else await _reason_to_leave(engine, slot)
        except (WorkspaceError, OSError) as error:
            reason = f"its work could not be stored: {error}"
        if reason:
            left.append(f"{slot}: {reason}")
        else:
            await engine.blocking(pool.give_back, slot, 0)
            removed += 1
    return removed, left


async def _reason_to_leave(engine: "Engine", slot: Path) -> str | None:
    holder = pool.holder(slot) or ""
    if not holder.startswith("r_"):  # another clean-up has it, or had it when it died
        return "it is changing hands" if not holder or engine.is_alive(holder) else None
    if (record := engine.store.runs.look_up(holder)) is None:
        return "the store does not know its run"
    if not record.state.settled:
        return f"{record.root} is using it"
    work = engine.store.runs.report(record.id).work
    in_use = (
        str(slot) in (work.slot, *work.retained) if work else slot == pool.scratch_slot(engine.places.state, holder)
    )
    if in_use and record.state is State.INTERRUPTED:
        return f"{record.root} is interrupted; resume it or discard it"
    if not (work and in_use):
        return None
    if str(slot) == work.slot:
        with ExitStack() as stack:
            proposal = Proposal(engine, record, stack, {})
            await engine.blocking(proposal.catch_up)
            work = proposal.isolation.work
            if safe := not (work.obstacles or work.strays):
                proposal.isolation.work = replace(work, slot=None, checkout=None)
            proposal.save(proposal.changes())
            if safe:
                return None
    return f"it holds work of {record.root} that no ref does; `retinue discard` deletes it"
