"""Bringing a shared task's report up to date with its recording, as it ends or after a crash."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.store.runs import Record, Report
from retinue.texts import listed, well_formed
from retinue.workspace.disk import is_file_in
from retinue.workspace.recording import Recording
from retinue.workspace.reversal import reverted_by
from retinue.workspace.shared_work import Recorded, conclude

if TYPE_CHECKING:
    from retinue.engine import Engine


def recording_of(engine: "Engine", run_id: str, root: str) -> Recording:
    return Recording(Path(root), engine.secrets.clean_env, engine.paths.state, run_id)


async def with_recorded(
    engine: "Engine", task: Record, report: Report, recording: Recording
) -> tuple[Report, list[str]]:
    """The report with its files and its work, and the notes to add to it."""
    recorded = await engine.blocking(conclude, recording, task.title)
    victims = await _victims(engine, task, recording, recorded)
    work = recorded.work and replace(recorded.work, wiped_tasks=tuple(victims))
    outside = [path for path in report.files if path.startswith("/")]
    notes = [f"wiped the work of {name} in {listed(paths)}" for name, paths in victims.items()]
    report = replace(report, work=work, landing=None, patch=None, files=tuple(sorted([*recorded.files, *outside])))
    return replace(report, destructive=bool(recorded.notes)), [*notes, *map(well_formed, recorded.notes)]


async def _victims(engine: "Engine", task: Record, recording: Recording, recorded: Recorded) -> dict[str, list[str]]:
    """The other tasks of the run whose work this one wiped, and the files in which it did."""
    log, found = recording.log, dict[str, list[str]]()
    # A report or a database that Git ignores is written anew by each run of the tests.
    rewritten = {path for path in log.ignored if is_file_in(recording.change.after, path)}
    suspects = set(map(well_formed, log.replaced - rewritten)) & set(recorded.files)
    if not (suspects and recorded.work):
        return found
    for other, report in _others_in_the_tree(engine, task):
        common = suspects & set(report.files)
        if report.work and task.name in report.work.wiped_tasks:  # to put its own work back wipes nothing
            continue
        if _goes_on_from(engine, task, other):
            common -= set(map(well_formed, log.removed_by_name))
        wiped = common & set(recorded.wiped)
        if common - wiped and report.work and report.work.landed_at < recorded.work.landed_at:
            reverted = await engine.blocking(reverted_by, recording.source, report.work, recorded.work)
            wiped |= common & set(map(well_formed, reverted))
        if wiped := wiped - set(recorded.moved):
            found[other.name] = sorted(wiped)
    return found


def _others_in_the_tree(engine: "Engine", task: Record) -> Iterator[tuple[Record, Report]]:
    runs, root = engine.store.runs, engine.job_of(task.id).root
    for other in runs.tree(task.root):
        if other.agent and other.id != task.id:
            report = runs.report(other.id)
            is_in_tree = report.work.landed if report.work else other.claim is not None
            if is_in_tree and report.files and engine.job_of(other.id).root == root:
                yield other, report


def _goes_on_from(engine: "Engine", task: Record, other: Record) -> bool:
    """Whether it was made to come after the other. It may then clear away what that left for it."""
    return other.name in engine.job_of(task.id).depends_on or (other.finished or math.inf) <= task.created
