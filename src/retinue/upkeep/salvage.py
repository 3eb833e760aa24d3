"""Putting right what a dead process left of its tasks' files. The work on Git and on files is done on threads."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.processes.shell import outwait
from retinue.store.runs import Record
from retinue.texts import well_formed
from retinue.tools.replacing import remove_drafts
from retinue.upkeep.owners import SALVAGER, Owner
from retinue.upkeep.proposal import Opened
from retinue.upkeep.recordings import recording_of, with_recorded
from retinue.work_types import Work
from retinue.workspace import disk, pool, temporary

if TYPE_CHECKING:
    from retinue.engine import Engine


async def take_over(engine: "Engine", chores: list[tuple[str, str]]) -> None:
    """Do the chores of dead owners, under a lock of their own, so that others can wait for just that."""
    store = engine.store
    with closing(Owner(engine.paths.state, f"{SALVAGER}-{os.urandom(6).hex()}")) as salvager:
        with store.transaction:
            taken = [run_id for run_id, owner in chores if store.chores.take_over(run_id, owner, salvager.id)]
        await engine.blocking(temporary.sweep, engine.paths.state)
        for run_id in taken:
            if (record := store.runs.get(run_id)).state.settled:  # otherwise it was resumed, and looks after itself
                await _salvage(engine, record)
            store.chores.finish([run_id], salvager.id)


async def _salvage(engine: "Engine", record: Record) -> None:
    """Finish or undo a landing that was cut short, and bring the run's report up to date with its files."""
    runs, folder = engine.store.runs, engine.paths.run_folder(record.agent or record.id)
    ended_at = await engine.blocking(outwait, folder)
    if not runs.report(record.id).output:
        replies = engine.store.transcripts.replies_since(None, [record])[1]
        said = next((reply.text for _, reply in reversed(replies) if reply.text.strip()), "")
        runs.set_report(record.id, replace(runs.report(record.id), output=said))
    try:
        await engine.blocking(_remove_temporary_files, folder, Path(engine.job_of(record.id).root))
        await _finish_recording(engine, record, ended_at)
        if work := runs.report(record.id).work:
            await engine.blocking(_free_checkouts, engine.paths.state, record.id, work)
            with Opened(engine) as opened:
                proposal = opened.proposal(record)
                try:
                    await engine.blocking(proposal.salvage)
                finally:
                    await proposal.save()
    except (WorkspaceError, OSError) as error:
        _add_notes(engine, record.id, [well_formed(f"after a crash: {error}")])


def _remove_temporary_files(run_folder: Path, root: Path) -> None:
    disk.remove(run_folder / "tmp")
    remove_drafts(run_folder, root)


def _free_checkouts(state: Path, run_id: str, work: Work) -> None:
    """Those that were being prepared or verified hold no work."""
    for checkout_dir in pool.checkout_dirs(state):
        if pool.holder(checkout_dir) == run_id and str(checkout_dir) not in (work.checkout_dir, *work.retained):
            pool.give_back(checkout_dir, keep_warm=0)


async def _finish_recording(engine: "Engine", record: Record, ended_at: int | None) -> None:
    with closing(recording_of(engine, record.id, engine.job_of(record.id).root)) as recording:
        await engine.blocking(recording.load, ended_at)
        if not recording.log.is_open:
            return
        await engine.blocking(recording.finish)
        report, notes = await with_recorded(engine, record, engine.store.runs.report(record.id), recording)
        engine.store.runs.set_report(record.id, report)
        _add_notes(engine, record.id, notes)
        if record.parent != record.root:
            _add_notes(engine, record.root, [f"{record.name} {note}" for note in notes])
        await engine.blocking(recording.mark_reported)


def _add_notes(engine: "Engine", run_id: str, notes: list[str]) -> None:
    report = engine.store.runs.report(run_id)
    engine.store.runs.set_report(run_id, replace(report, notes=tuple(dict.fromkeys([*report.notes, *notes]))))
