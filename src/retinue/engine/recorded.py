"""Bringing a shared task's report up to date with its recording, as it ends or after a crash."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.store.runs import Record, Report
from retinue.texts import listed, well_formed
from retinue.workspace.recording import Recording
from retinue.workspace.shared_work import Recorded

if TYPE_CHECKING:
    from retinue.engine.engine import Engine


def recording_of(engine: "Engine", run_id: str, root: str) -> Recording:
    return Recording(Path(root), engine.secrets.clean_env, engine.places.state, run_id)


def with_recorded(engine: "Engine", task: Record, report: Report, recorded: Recorded) -> tuple[Report, list[str]]:
    """The report with its files and its work, and the notes to add to it."""
    victims = _others_with_work_in(engine, task, recorded.wiped) if recorded.wiped else {}
    work = recorded.work and replace(recorded.work, wiped_tasks=tuple(victims))
    outside = [path for path in report.files if path.startswith("/")]
    notes = [f"wiped the work of {name} in {listed(paths)}" for name, paths in victims.items()]
    report = replace(report, work=work, landing=None, patch=None, files=tuple(sorted([*recorded.files, *outside])))
    return replace(report, destructive=bool(recorded.notes)), [*notes, *map(well_formed, recorded.notes)]


def _others_with_work_in(engine: "Engine", task: Record, paths: list[str]) -> dict[str, list[str]]:
    runs, root, found = engine.store.runs, engine.job_of(task.id).root, {}
    for other in runs.tree(task.root):
        if other.id == task.id or not other.agent:
            continue
        report = runs.report(other.id)
        is_in_tree = report.work.landed if report.work else other.claim is not None
        common = sorted(set(paths) & set(report.files))
        if is_in_tree and common and engine.job_of(other.id).root == root:
            found[other.name] = common
    return found
