"""A last look before a run ends: is all that it landed still in the tree?"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.runs.run import Run
from retinue.texts import listed
from retinue.types import Outcome, State
from retinue.work_types import Work

if TYPE_CHECKING:
    from retinue.workspace.journal import Identity

# By path. None is a file that is not there.
Files = Mapping[str, "Identity | None"]


def remember_landing(task: Run, files: Files | None) -> None:
    """Keep how a task left its files, so that Git is asked only if one has changed. None always has it asked."""
    _landings(task.root)[task] = files


def _landings(root: Run) -> dict[Run, Files | None]:
    return root.sharing("landings", dict[Run, Files | None])


async def audited(root: Run, outcome: Outcome) -> Outcome:
    """Fail each task whose work is gone, or that wiped another's, and with them the run."""
    if outcome.state in (State.INTERRUPTED, State.CANCELLED):
        return outcome
    if _landings(root):
        await _look_again(root)
    for task in root.walk():
        if not (task.agent and task.report.work and task.state.settled):
            continue
        if reason := _complaint(task, root.engine.store.runs.report(task.id).work or Work()):
            task.fail_after_all(reason)
            if outcome.state is State.COMPLETED:
                outcome = replace(outcome, state=State.FAILED, reason=f"{task.name}: {reason}")
    return outcome


async def _look_again(root: Run) -> None:
    from retinue.upkeep.proposals import Proposals
    from retinue.workspace.journal import is_unchanged

    def changed_since() -> list[str]:
        landings = _landings(root).items()
        return [task.id for task, files in landings if files is None or not is_unchanged(task.job.root, files)]

    engine = root.engine
    if suspects := await engine.blocking(changed_since):
        try:
            await Proposals(engine, engine.store.runs.get(root.id)).find_missing(suspects)
        except WorkspaceError as error:
            root.note(f"could not check that its work is still in the tree: {error}")


def _complaint(task: Run, work: Work) -> str | None:
    if work.landed and work.wiped_tasks:
        return f"it wiped the work of {listed(work.wiped_tasks)}; `retinue undo {task.id}` brings that back"
    if work.landed and work.taken_out:
        return f"its first changes to {listed(work.taken_out)} were taken out of the tree, as by `git stash`"
    if work.landed and work.missing:
        return (
            f"its changes to {listed(work.missing)} are no longer in the tree, as after `git stash`; "
            f"`retinue apply {task.root.id}` lands them again"
        )
    return None
